/* Declares every command of commands.def. */
#pragma once

#include "cli/base/flags.h"

#define TC_COMMAND(name) extern const tc_command tc_##name##_command;
#include "cli/commands/commands.def"
#undef TC_COMMAND
