/* The card as cuDNN describes it. Given that text, cuDNN plans for the card where there is none. */
#include "bench/card/timing.cuh"

#include <cudnn_graph.h>

void print_description() {
    constexpr auto TEXT = CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION;
    cudnnHandle_t handle;
    cudnnBackendDescriptor_t card;
    MUST(cudnnCreate(&handle));
    MUST(cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &card));
    MUST(cudnnBackendSetAttribute(card, CUDNN_ATTR_DEVICEPROP_HANDLE, CUDNN_TYPE_HANDLE, 1,
                                  &handle));
    MUST(cudnnBackendFinalize(card));
    int64_t length = 0;
    MUST(cudnnBackendGetAttribute(card, TEXT, CUDNN_TYPE_CHAR, 0, &length, nullptr));
    std::vector<char> text(length + 1);
    MUST(cudnnBackendGetAttribute(card, TEXT, CUDNN_TYPE_CHAR, length, &length, text.data()));
    puts(text.data());
}
