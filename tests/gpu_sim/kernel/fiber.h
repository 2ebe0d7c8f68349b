/* Stacks that take turns on one host thread. */
#pragma once

#include <stddef.h>

/* A zeroed one stands for the host thread's own stack. */
typedef struct sim_fiber {
    void *stack_pointer;
    const void *stack;
    size_t stack_bytes;
    void (*body)(void);
} sim_fiber;

/* The body starts at the first switch to the fiber, and must never return. */
sim_fiber *sim_fiber_create(void (*body)(void));

void sim_fiber_switch(sim_fiber *from, sim_fiber *to);
