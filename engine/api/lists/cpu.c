/* The CPU as a device, with the kernels of each instruction set that was built. */
#include "engine/cpu/cpu.h"

extern const tc_kernel *const tc_cpu_kernels_portable[];
extern const tc_kernel *const tc_cpu_kernels_avx2[];
extern const tc_kernel *const tc_cpu_kernels_avx512[];
extern const tc_kernel *const tc_cpu_kernels_neon[];

static const tc_cpu_kernels kernels = {{
    [TC_PORTABLE] = tc_cpu_kernels_portable,
#ifdef TC_HAS_AVX2
    [TC_AVX2] = tc_cpu_kernels_avx2,
#endif
#ifdef TC_HAS_AVX512
    [TC_AVX512] = tc_cpu_kernels_avx512,
#endif
#ifdef TC_HAS_NEON
    [TC_ARM_NEON] = tc_cpu_kernels_neon,
#endif
}};

static tc_status open_cpu(tc_pool *pool, const tc_settings *settings, int index TC_UNUSED,
                          tc_device **device) {
    return tc_open_cpu(pool, settings, &kernels, device);
}

TC_DEVICE_KIND(cpu, .open = open_cpu);
