/* What the kernels of TC_PRIM_IntegerConv make of a layer's filters, once for the model. */
#pragma once

#include "engine/cpu/cpu.h"
#include "engine/graph/primitives/integer.h"

#define tc_derive_from_filters TC_ISA(tc_derive_from_filters)

typedef struct tc_filter_table {
    tc_digest key; /* whatever but the filters decides its content */
    int64_t count;
    /* Gets `count` zeros. */
    void (*fill)(const void *argument, const tc_filters *filters, int32_t *numbers);
    const void *argument;
} tc_filter_table;

/* Finds or makes the table. The weights then count as baked. */
tc_status tc_derive_from_filters(tc_setup *setup, tc_filter_table table, const int32_t **numbers);
