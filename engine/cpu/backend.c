/* The CPU backend: picks an instruction set, and with it the tables of kernels. */
#include "engine/cpu/machine.h"
#include "engine/cpu/threads.h"
#include "engine/ops/primitives.h"

#include <string.h>

enum { MOST_THREADS = 1024 };

#define KERNELS(family)                                                                            \
    extern const tc_kernel tc_cpu_##family##_portable[], tc_cpu_##family##_avx2[],                 \
        tc_cpu_##family##_avx512[];
#include "engine/cpu/kernels.def"
#undef KERNELS

#define KERNELS(family) TC_ISA(tc_cpu_##family),

#define TC_ISA_NAME portable
static const tc_kernel *const portable_kernels[] = {
#include "engine/cpu/kernels.def"
    NULL};
#undef TC_ISA_NAME

static const tc_kernel *const *portable(void) {
    return portable_kernels;
}

/* Each of these gives NULL if the processor or the build lacks the instruction set. */
static const tc_kernel *const *avx2(void) {
#ifdef TC_HAS_AVX2
#define TC_ISA_NAME avx2
    static const tc_kernel *const kernels[] = {
#include "engine/cpu/kernels.def"
        NULL};
#undef TC_ISA_NAME
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return kernels;
#endif
    return NULL;
}

static const tc_kernel *const *avx512(void) {
#ifdef TC_HAS_AVX512
#define TC_ISA_NAME avx512
    static const tc_kernel *const kernels[] = {
#include "engine/cpu/kernels.def"
        NULL};
#undef TC_ISA_NAME
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        return kernels;
#endif
    return NULL;
}

static const struct instruction_set {
    const char *name;
    const tc_kernel *const *(*kernels)(void);
} widest_first[] = {{"avx512", avx512}, {"avx2", avx2}, {"portable", portable}};

static tc_status choose_instruction_set(const char *wanted, const struct instruction_set **chosen) {
    for (*chosen = widest_first; *chosen < widest_first + TC_COUNT(widest_first); ++*chosen) {
        if (wanted && strcmp(wanted, (*chosen)->name) != 0) continue;
        if ((*chosen)->kernels()) return TERCEL_OK;
        if (wanted)
            return TC_FAIL(TERCEL_ERROR_DEVICE, "this processor or build has no %s", wanted);
    }
    return TC_FAIL(TERCEL_ERROR_ARGUMENT,
                   "unknown instruction set '%s': use portable, avx2 or avx512",
                   wanted ? wanted : "");
}

static tc_status open_cpu(tc_pool *pool, const tc_settings *settings, int index,
                          tc_device **device) {
    (void)index;
    if (settings->threads > MOST_THREADS)
        return TC_FAIL(TERCEL_ERROR_ARGUMENT, "at most %d threads can be used, not %zu",
                       MOST_THREADS, settings->threads);
    const struct instruction_set *set;
    TC_TRY(choose_instruction_set(settings->instruction_set, &set));
    char processor[96];
    tc_processor_name(processor, sizeof processor);
    const char *description = tc_pool_format(pool, "%s, %s", processor, set->name);
    TC_TRY_MEMORY(description);
    const size_t cores = tc_usable_cores(), threads = settings->threads ? settings->threads : cores;
    tc_cpu_device *cpu;
    TC_NEW(cpu, pool, 1);
    TC_TRY(tc_team_create(pool, settings, threads, cores, &cpu->team));
    cpu->caches = tc_measure_caches();
    cpu->base = (tc_device){
        .backend = &tc_cpu_backend,
        .settings = settings,
        .traits = {.tuned = true, .fused_activations = ~0U, .fused_residual_last = true},
        .info = {"cpu", description, TERCEL_PRECISION_FP32, threads},
        .kernels = set->kernels()};
    cpu->base.traits.level_type = TERCEL_UINT8;
    cpu->base.traits.integer_sums = true;
    cpu->base.traits.wide_vectors = set->kernels == avx512;
    cpu->base.traits.band_bytes = cpu->caches.level2;
    cpu->base.traits.band_threads = (int64_t)cpu->base.info.threads;
    *device = &cpu->base;
    return TERCEL_OK;
}

tc_cache_sizes tc_cpu_caches(const tc_queue *queue) {
    return ((const tc_cpu_device *)queue->device)->caches;
}

const tc_backend tc_cpu_backend = {"cpu", open_cpu, tc_cpu_create_queue, tc_cpu_enclose};
