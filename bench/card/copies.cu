/* Copies of the sizes that a detector makes, each from its start to the end of the host's wait. */
#include "bench/card/timing.cuh"

#include <string.h>

namespace {

constexpr size_t DETECTIONS = 2048, FRAME = 640 * 640 * 3, FLOAT_FRAME = FRAME * sizeof(float);
constexpr size_t BEYOND_THE_CACHE = size_t(1) << 30;

void print_copy(const char *way, void *target, const void *source, size_t bytes) {
    static cudaStream_t stream = new_stream();
    print_row(std::to_string(bytes), way, round_trip_us(stream, [&] {
                  MUST(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream));
              }));
}

} // namespace

void print_copies() {
    std::vector<char> pageable(FLOAT_FRAME, 1);
    char *pinned, *device;
    MUST(cudaMallocHost(&pinned, FLOAT_FRAME));
    MUST(cudaMalloc(&device, 2 * BEYOND_THE_CACHE));
    puts("bytes,copy,us");
    for (size_t bytes : {DETECTIONS, FRAME, FLOAT_FRAME}) {
        print_row(std::to_string(bytes), "pageable to pinned",
                  round_trip_us(nullptr, [&] { memcpy(pinned, pageable.data(), bytes); }));
        print_copy("pinned to device", device, pinned, bytes);
        print_copy("pageable to device", device, pageable.data(), bytes);
        print_copy("device to pinned", pinned, device, bytes);
        print_copy("device to pageable", pageable.data(), device, bytes);
    }
    print_copy("device to device", device, device + BEYOND_THE_CACHE, BEYOND_THE_CACHE);
}
