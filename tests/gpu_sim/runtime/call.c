/* The lock, the settings, errors and their injection, and the report file. */
#include "tests/gpu_sim/runtime/call.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu_sim/runtime/context.h"

sim_settings sim_setting;
sim_counters sim_count;
double sim_clock_ms;
_Thread_local int sim_current_device;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local const char *current_function;
static _Thread_local cudaError_t last_error;
static cudaError_t sticky_error;
static struct {
    char function[64];
    int64_t countdown;
    cudaError_t error;
} injection;

static void say(const char *format, va_list arguments) {
    fputs("simulated GPU: ", stderr);
    if (current_function) fprintf(stderr, "%s: ", current_function);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void sim_explain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    sim_count.refusals++;
}

void sim_fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    abort();
}

void sim_report(const char *format, ...) {
    const char *path = getenv("TERCEL_SIM_REPORT");
    if (!path || !*path) return;
    FILE *file = fopen(path, "a");
    if (!file) sim_fault("cannot write TERCEL_SIM_REPORT, %s", path);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fputc('\n', file);
    fclose(file);
}

__attribute__((destructor)) static void report_counters(void) {
#define KEY(name) ", \"" #name "\": %" PRId64
#define VALUE(name) , sim_count.name
    sim_report("{\"event\": \"exit\"" SIM_COUNTERS(KEY) "}" SIM_COUNTERS(VALUE));
}

void *sim_new(size_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory) sim_fault("the host has no room for %zu bytes", bytes);
    return memory;
}

void *sim_clone(const void *source, size_t bytes) {
    return memcpy(sim_new(bytes), source, bytes);
}

void *sim_new_object(size_t bytes) {
    sim_count.live_objects++;
    return sim_new(bytes);
}

void sim_delete_object(void *object) {
    sim_count.live_objects -= object != NULL;
    free(object);
}

static const char *setting(const char *name, const char *fallback) {
    const char *text = getenv(name);
    return text && *text ? text : fallback;
}

static int64_t parse_number(const char *name, const char *text, int64_t most) {
    char *end;
    const long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < 0 || value > most)
        sim_fault("%s needs a number from 0 to %" PRId64 ", not '%s'", name, most, text);
    return value;
}

static int64_t number_setting(const char *name, const char *fallback, int64_t most) {
    return parse_number(name, setting(name, fallback), most);
}

static sim_order order_setting(void) {
    const char *text = setting("TERCEL_SIM_ORDER", "shuffled");
    if (strcmp(text, "forward") == 0) return SIM_FORWARD;
    if (strcmp(text, "reverse") == 0) return SIM_REVERSE;
    if (strcmp(text, "shuffled") == 0) return SIM_SHUFFLED;
    sim_fault("TERCEL_SIM_ORDER is forward, reverse or shuffled, not '%s'", text);
}

__attribute__((constructor)) static void read_settings(void) {
    sim_setting = (sim_settings){
        .card = sim_find_card((int)number_setting("TERCEL_SIM_ARCH", "90", 999)),
        .device_count = (int)number_setting("TERCEL_SIM_DEVICES", "2", SIM_MAX_DEVICES),
        .memory_limit = number_setting("TERCEL_SIM_MEMORY", "17179869184", INT64_C(1) << 40),
        .order = order_setting(),
        .dry_run = number_setting("TERCEL_SIM_DRY_RUN", "0", 1),
        .has_wrong_tensor_cores = number_setting("TERCEL_SIM_WRONG_MMA", "0", 1),
        .tensor_core_ms = (double)number_setting("TERCEL_SIM_MMA_MS", "0", 1000),
    };
    const char *failure = setting("TERCEL_SIM_FAIL", "0"), *colon = strchr(failure, ':');
    if (colon)
        snprintf(injection.function, sizeof injection.function, "%.*s", (int)(colon - failure),
                 failure);
    injection.countdown = parse_number("TERCEL_SIM_FAIL", colon ? colon + 1 : failure, INT32_MAX);
    injection.error = cudaErrorMemoryAllocation;
}

static bool is_sticky(cudaError_t error) {
    return error == cudaErrorIllegalAddress || error == cudaErrorLaunchTimeout ||
           error == cudaErrorAssert ||
           (error >= cudaErrorHardwareStackError && error <= cudaErrorLaunchFailure);
}

/* Any other function of the runtime gives a context to a thread that has none. */
static bool needs_context(const char *function) {
    static const char *const prefixes[] = {"cudaGetDevice", "cudaSetDevice", "cudaDeviceGet",
                                           "cudaDeviceReset", "cudaPeekAtLastError"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(function, prefixes[i], strlen(prefixes[i])) == 0) return false;
    return strncmp(function, "cuda", 4) == 0 || strcmp(function, "cudnnCreate") == 0 ||
           strcmp(function, "cublasLtCreate") == 0;
}

cudaError_t sim_enter_release(const char *function) {
    if (current_function) sim_fault("a host function in a stream called %s", function);
    pthread_mutex_lock(&lock);
    current_function = function;
    if (!sim_current_context() && needs_context(function)) sim_bind_context();
    return sticky_error;
}

cudaError_t sim_enter(const char *function) {
    SIM_TRY(sim_enter_release(function));
    sim_count.calls++;
    if (injection.function[0] && strcmp(injection.function, function) != 0) return cudaSuccess;
    if (injection.countdown == 0 || --injection.countdown > 0) return cudaSuccess;
    sim_count.injected_failures++;
    if (is_sticky(injection.error)) sticky_error = injection.error;
    return injection.error;
}

void sim_leave(const cudaError_t *entry) {
    (void)entry;
    current_function = NULL;
    pthread_mutex_unlock(&lock);
}

cudaError_t sim_error(cudaError_t error) {
    if (error) last_error = error;
    return error;
}

/* This knows only what the runtime's own calls have returned. NVIDIA's libraries each have their
 * own copy of the runtime, so a sticky error that one of them met is not seen here. */
cudaError_t cudaPeekAtLastError(void) {
    SIM_RELEASE();
    return entry && last_error ? entry : last_error;
}

cudaError_t cudaGetLastError(void) {
    const cudaError_t error = cudaPeekAtLastError();
    last_error = cudaSuccess;
    return error;
}

void sim_read_counters(sim_counters *counters) {
    SIM_RELEASE();
    *counters = sim_count;
}

void sim_set_order(sim_order order) {
    SIM_RELEASE();
    sim_setting.order = order;
}

void sim_set_architecture(int architecture) {
    SIM_RELEASE();
    sim_setting.card = sim_find_card(architecture);
}

void sim_set_memory_limit(int64_t bytes) {
    SIM_RELEASE();
    sim_setting.memory_limit = bytes;
}

void sim_fail_call(const char *function, int64_t nth, int error) {
    SIM_RELEASE();
    snprintf(injection.function, sizeof injection.function, "%s", function ? function : "");
    sticky_error = cudaSuccess;
    injection.countdown = nth;
    injection.error = (cudaError_t)error;
}
