/* The operators and passes of this build. */
#pragma once

#include "engine/graph/catalog.h"

const tc_catalog *tc_builtin_catalog(void);
