/* Copying between two strided views of one shape, for elements of any size. */
#pragma once

#include "engine/cpu/cpu.h"

#define tc_copy_strided TC_ISA(tc_copy_strided)

enum { TC_SOURCE, TC_TARGET };

typedef struct tc_strided {
    tc_shape shape;
    int64_t size; /* of an element */
    const char *source;
    char *target;
    int64_t strides[2][TC_MAX_RANK]; /* in elements */
} tc_strided;

void tc_copy_strided(tc_queue *queue, tc_strided copy);
