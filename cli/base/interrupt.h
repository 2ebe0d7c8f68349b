/* SIGINT, SIGTERM and SIGHUP cancel the work in progress and let the command tidy up. If it has not
 * ended within a second, or another comes, its drafts are removed and it is ended. */
#pragma once

#include "cli/base/error.h"

void tc_interrupt_install(void);

/* TC_EXIT_INTERRUPTED once a signal has come. */
tc_exit tc_check_interrupt(void);

/* For the library's options. */
const tercel_cancel_flag *tc_interrupt_flag(void);

/* Ends the process with status 130 after SIGINT, and otherwise as the signal would have. */
_Noreturn void tc_end_interrupted(void);
