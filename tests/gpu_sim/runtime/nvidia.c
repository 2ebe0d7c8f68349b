/* Opens NVIDIA's libraries on first use, and takes the runtime's error texts from there. */
#include "tests/gpu_sim/runtime/nvidia.h"

#include <dlfcn.h>

#include "tests/gpu_sim/runtime/call.h"

#define RUNTIME (CUDART_VERSION >= 13000 ? "libcudart.so.13" : "libcudart.so.12")

void *sim_nvidia_symbol(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    void *symbol = handle ? dlsym(handle, name) : NULL;
    if (!symbol) sim_fault("cannot find %s in %s: %s", name, library, dlerror());
    return symbol;
}

const char *cudaGetErrorName(cudaError_t error) {
    return SIM_REAL(RUNTIME, cudaGetErrorName)(error);
}

const char *cudaGetErrorString(cudaError_t error) {
    return SIM_REAL(RUNTIME, cudaGetErrorString)(error);
}
