/* Device buffers for tests, and the way to watch a process die. */
#include "tests/gpu_sim/tests/support.h"

#include <immintrin.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

void *upload(const void *contents, size_t bytes) {
    void *device;
    OK(cudaMalloc(&device, bytes));
    if (contents) OK(cudaMemcpy(device, contents, bytes, cudaMemcpyHostToDevice));
    OK(cudaStreamSynchronize(NULL));
    return device;
}

void download(void *host, const void *device, size_t bytes) {
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost));
}

int download_int(const int *device) {
    int value;
    download(&value, device, sizeof value);
    return value;
}

cudaStream_t new_stream(void) {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

sim_counters counters(void) {
    sim_counters now;
    sim_read_counters(&now);
    return now;
}

void fill_with_eighths(float *values, int count, int seed) {
    for (int i = 0; i < count; i++)
        values[i] = (float)((int)((i + 1000u * seed) * 2654435761u >> 28) - 8) / 8;
}

uint16_t to_half(float value) {
    return _mm_extract_epi16(_mm_cvtps_ph(_mm_set_ss(value), 0), 0);
}

static _Noreturn void run_child(void (*planted)(void), int error_pipe) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(error_pipe, STDERR_FILENO);
    planted();
    _exit(0);
}

void expect_fault(void (*planted)(void), const char *text) {
    static char output[1 << 16];
    int ends[2], status;
    OK(pipe(ends));
    const pid_t child = fork();
    cr_assert(child >= 0);
    if (child == 0) run_child(planted, ends[1]);
    close(ends[1]);
    size_t length = 0;
    for (ssize_t n; (n = read(ends[0], output + length, sizeof output - 1 - length)) > 0;)
        length += n;
    output[length] = '\0';
    close(ends[0]);
    cr_assert(waitpid(child, &status, 0) == child);
    cr_assert(status != 0, "the fault that should say '%s' went unnoticed", text);
    cr_assert(strstr(output, text), "expected '%s' in: %s", text, output);
}
