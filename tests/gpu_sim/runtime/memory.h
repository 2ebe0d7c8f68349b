/* Device and pinned memory. Device pages are unreadable except while queued work runs. */
#pragma once

#include "tests/gpu_sim/runtime/call.h"

enum { SIM_PINNED = -1 };

typedef struct sim_allocation {
    char *data;
    size_t bytes;
    int device; /* or SIM_PINNED */
    bool open, freed;
    char *mapping; /* the data with its guard pages */
    size_t mapping_bytes;
    struct sim_allocation *next;
} sim_allocation;

/* The allocation, live or lately freed, whose mapping holds the address. Null: pageable memory. */
sim_allocation *sim_find_allocation(const void *address);

bool sim_holds(const sim_allocation *allocation, const void *start, size_t bytes);

/* Faults unless the range is within one allocation that the current device can reach. */
void sim_require_device_range(const void *start, size_t bytes, const char *what);

/* Lets work reach one allocation (null is fine), or those of one device and no other's. */
void sim_open_allocation(sim_allocation *allocation);
void sim_open_device(int device);
/* Looks for overruns in what was open, and shuts the host out again. */
void sim_close_memory(void);

/* Fills with a pattern that is NaN in every floating-point type and huge in integers. */
void sim_poison(void *start, size_t bytes);
