/* The CPU backend: picks an instruction set, and with it the tables of kernels. */
#include "engine/cpu/machine.h"
#include "engine/cpu/threads.h"

#include <string.h>

enum { MOST_THREADS = 1024 };

static const char *const set_names[TC_INSTRUCTION_SETS] = {
    [TC_AVX512] = "avx512", [TC_AVX2] = "avx2", [TC_ARM_NEON] = "neon", [TC_PORTABLE] = "portable"};

static tc_status choose_instruction_set(const char *wanted, const tc_cpu_kernels *kernels,
                                        tc_instruction_set *chosen) {
    static const tc_instruction_set widest_first[] = {TC_AVX512, TC_AVX2, TC_ARM_NEON, TC_PORTABLE};
    for (size_t i = 0; i < TC_COUNT(widest_first); i++) {
        *chosen = widest_first[i];
        if (wanted && strcmp(wanted, set_names[*chosen]) != 0) continue;
        if (kernels->lists[*chosen] && tc_processor_has(*chosen)) return TERCEL_OK;
        if (wanted)
            return TC_FAIL(TERCEL_ERROR_DEVICE, "this processor or build has no %s", wanted);
    }
    return TC_FAIL(TERCEL_ERROR_ARGUMENT,
                   "unknown instruction set '%s': use portable, avx2, avx512 or neon",
                   wanted ? wanted : "");
}

static tc_integer_products allowed_products(const tc_settings *settings, tc_instruction_set set) {
    if (tc_is_disabled(settings, set == TC_ARM_NEON ? "dotprod" : "vnni")) return TC_PLAIN_PRODUCTS;
    const tc_integer_products best = tc_processor_products(set);
    return tc_is_disabled(settings, "i8mm") ? TC_MIN(best, TC_DOT_PRODUCTS) : best;
}

tc_status tc_open_cpu(tc_pool *pool, const tc_settings *settings, const tc_cpu_kernels *kernels,
                      tc_device **device) {
    if (settings->threads > MOST_THREADS)
        return TC_FAIL(TERCEL_ERROR_ARGUMENT, "at most %d threads can be used, not %zu",
                       MOST_THREADS, settings->threads);
    tc_instruction_set set;
    TC_TRY(choose_instruction_set(settings->instruction_set, kernels, &set));
    char processor[96];
    tc_processor_name("", processor, sizeof processor);
    const char *description = tc_pool_format(pool, "%s, %s", processor, set_names[set]);
    TC_TRY_MEMORY(description);
    const size_t cores = tc_usable_cores(""),
                 threads = settings->threads ? settings->threads : cores;
    tc_cpu_device *cpu;
    TC_NEW(cpu, pool, 1);
    TC_TRY(tc_team_create(pool, settings, threads, cores, &cpu->team));
    cpu->caches = tc_measure_caches("");
    cpu->integer_products = allowed_products(settings, set);
    const bool is_fast = settings->precision == TERCEL_PRECISION_FAST;
    cpu->base =
        (tc_device){.backend = &tc_cpu_backend,
                    .settings = settings,
                    .traits = {.tuned = true,
                               .fused_activations = UINT64_MAX,
                               .fused_residual_last = true,
                               .avx512 = set == TC_AVX512,
                               .band_bytes = cpu->caches.level2,
                               .band_threads = (int64_t)threads,
                               .finishes_layers = true,
                               .fuses_attention = true,
                               .level_type = set == TC_ARM_NEON ? TERCEL_INT8 : TERCEL_UINT8,
                               .dynamic_levels = true},
                    .info = {.name = "cpu",
                             .description = description,
                             .precision = is_fast ? TERCEL_PRECISION_FAST : TERCEL_PRECISION_FP32,
                             .threads = threads},
                    .kernels = kernels->lists[set]};
    *device = &cpu->base;
    return TERCEL_OK;
}

tc_cache_sizes tc_cpu_caches(const tc_queue *queue) {
    return ((const tc_cpu_device *)queue->device)->caches;
}

tc_integer_products tc_cpu_integer_products(const tc_device *device) {
    return ((const tc_cpu_device *)device)->integer_products;
}

const tc_backend tc_cpu_backend = {.name = "cpu",
                                   .create_queue = tc_cpu_create_queue,
                                   .take_turn = tc_cpu_take_turn,
                                   .enclose = tc_cpu_enclose};
