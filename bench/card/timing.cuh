/* What the measurements of the card share: a way to fail, two clocks, and a row of the table. */
#pragma once

#include <algorithm>
#include <chrono>
#include <cuda_runtime.h>
#include <functional>
#include <stdio.h>
#include <stdlib.h>
#include <string>
#include <vector>

/* For CUDA and cuDNN alike: both succeed with 0. */
#define MUST(call)                                                                                 \
    do {                                                                                           \
        if (const int code = (call)) {                                                             \
            fprintf(stderr, "%s:%d: %s failed with error %d\n", __FILE__, __LINE__, #call, code);  \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

using action = std::function<void()>;

inline double median_of(const std::function<double()> &measure) {
    constexpr int WARM_UPS = 20, TIMINGS = 101;
    for (int i = 0; i < WARM_UPS; i++) measure();
    std::vector<double> times(TIMINGS);
    std::generate(times.begin(), times.end(), measure);
    std::nth_element(times.begin(), times.begin() + TIMINGS / 2, times.end());
    return times[TIMINGS / 2];
}

/* How long the device takes over what `enqueue` puts into the stream, in microseconds. */
inline double device_us(cudaStream_t stream, const action &enqueue) {
    cudaEvent_t start, end;
    MUST(cudaEventCreate(&start));
    MUST(cudaEventCreate(&end));
    const double us = median_of([&] {
        float ms;
        MUST(cudaEventRecord(start, stream));
        enqueue();
        MUST(cudaEventRecord(end, stream));
        MUST(cudaEventSynchronize(end));
        MUST(cudaEventElapsedTime(&ms, start, end));
        return 1000.0 * ms;
    });
    MUST(cudaEventDestroy(start));
    MUST(cudaEventDestroy(end));
    return us;
}

/* How long the host takes over `enqueue` and a wait for the stream, in microseconds. */
inline double round_trip_us(cudaStream_t stream, const action &enqueue) {
    return median_of([&] {
        const auto start = std::chrono::steady_clock::now();
        enqueue();
        MUST(cudaStreamSynchronize(stream));
        return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
            .count();
    });
}

inline cudaStream_t new_stream() {
    cudaStream_t stream;
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

inline void print_row(const std::string &subject, const std::string &way, double us) {
    printf("%s,%s,%.2f\n", subject.c_str(), way.c_str(), us);
}

void print_launches();
void print_copies();
void print_description();
