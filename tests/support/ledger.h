/* An allocator that keeps accounts, and can be made to fail. */
#pragma once

#include "tercel/tercel.h"

#include <stdatomic.h>

typedef struct test_ledger {
    atomic_long calls;
    atomic_size_t bytes, peak_bytes; /* the peak is exact only with one thread */
    long failing_call;               /* counted from 1 */
} test_ledger;

tercel_allocator test_ledger_allocator(test_ledger *ledger);
