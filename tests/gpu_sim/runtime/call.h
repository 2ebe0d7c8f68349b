/* What every simulated API function starts and ends with: the lock, settings, counters, injected
 * failures, and the two ways to object to a call. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>

#include "tests/gpu_sim/runtime/card.h"
#include "tests/gpu_sim/sim.h"

enum { SIM_MAX_DEVICES = 16 };

typedef struct sim_settings {
    const sim_card *card;
    int device_count;
    int64_t memory_limit;
    sim_order order;
    bool dry_run;                /* work is checked and queued, but never done */
    bool has_wrong_tensor_cores; /* every mma loses its first terms */
    double tensor_core_ms;       /* made up, for each kernel of ours that uses them */
} sim_settings;

/* One lock guards these and all other state of the rig. */
extern sim_settings sim_setting;
extern sim_counters sim_count;
extern double sim_clock_ms; /* made-up time, which work adds to as it runs */
extern _Thread_local int sim_current_device;

/* Both take the lock. The result is the sticky error, if any; sim_enter's may be an injected one.
 */
cudaError_t sim_enter(const char *function);
cudaError_t sim_enter_release(const char *function);
void sim_leave(const cudaError_t *entry);

/* Holds the lock to the end of the function, and declares `entry`, the error to return if set. */
#define SIM_ENTER(how) const cudaError_t entry __attribute__((cleanup(sim_leave))) = how(__func__)
/* Opens a library function that returns `failure` for an injected or sticky error. */
#define SIM_LIBRARY_CALL(failure)                                                                  \
    SIM_ENTER(sim_enter);                                                                          \
    if (entry) return (failure)
/* Opens a function of the runtime. */
#define SIM_CALL() SIM_LIBRARY_CALL(sim_error(entry))
/* Opens a function that is never made to fail, so that tests can look for leaks. */
#define SIM_RELEASE() SIM_ENTER(sim_enter_release)

#define SIM_TRY(expression)                                                                        \
    do {                                                                                           \
        const int failure_ = (expression);                                                         \
        if (failure_) return failure_;                                                             \
    } while (0)

/* Notes an error for cudaGetLastError, and returns it. */
cudaError_t sim_error(cudaError_t error);

/* For what NVIDIA's libraries refuse too: says why on standard error, and yields the status. */
void sim_explain(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define SIM_REJECT(status, ...) (sim_explain(__VA_ARGS__), (status))
#define SIM_REFUSE(error, ...) (sim_explain(__VA_ARGS__), sim_error(error), (error))

/* For what is undefined on a GPU: says why and aborts. */
_Noreturn void sim_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Appends a line to the file that TERCEL_SIM_REPORT names. */
void sim_report(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The rig's own memory: zeroed or copied, and never null. */
void *sim_new(size_t bytes) __attribute__((returns_nonnull));
void *sim_clone(const void *source, size_t bytes) __attribute__((returns_nonnull));

/* The same for what the caller must destroy, counted in live_objects. Deleting null does nothing.
 */
void *sim_new_object(size_t bytes) __attribute__((returns_nonnull));
void sim_delete_object(void *object);
