/* Whatever a tuning cache chooses must give the right result. */
#include "tests/cuda/gpu.h"

#include "cuda/tuning/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(tuning, .init = gpu_require);

enum { COMPILED_FUSION = 2, LAYERS = 4 };

/* Rewrites the file so that every layer has this choice, with a checksum to match. */
static void force_choice(const char *path, tc_choice choice) {
    struct {
        char format[16];
        tc_digest checksum;
        tc_tuning_entry entries[LAYERS];
    } cache;
    FILE *file = fopen(path, "r+b");
    cr_assert(file && fread(&cache, sizeof cache, 1, file) == 1 && fgetc(file) == EOF);
    for (int i = 0; i < LAYERS; i++) cache.entries[i].choice = choice;
    cache.checksum = (tc_digest){0};
    tc_digest_add(&cache.checksum, cache.entries, sizeof cache.entries);
    rewind(file);
    cr_assert(fwrite(&cache, sizeof cache, 1, file) == 1 && fclose(file) == 0);
}

static void network_without_precompiled_fusions(test_graph *g) {
    test_value *x = TEST_OP(g, "LeakyRelu", gpu_conv(g, GPU_INPUT(g, 1, 16, 5, 5), 16, 16, 3, 1));
    test_value *y = gpu_conv(g, x, 16, 16, 1, 1);
    y = TEST_OP(g, "Add", TEST_OP(g, "Mul", y, TEST_OP(g, "Sigmoid", y)), x);
    test_value *z = TEST_OP(g, "HardSwish", TEST_OP(g, "Add", gpu_conv(g, y, 16, 16, 3, 1), y));
    z = gpu_conv(
        g, TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 1)), z, GPU_INPUT(g, 1, 8, 5, 5)),
        24, 16, 3, 1);
    TEST_OP(g, "Clip", z, TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, -0.25),
            TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 0.5));
}

Test(tuning, compiled_fusions_are_right_and_impossible_choices_are_ignored) {
    char path[] = "/tmp/tercel-tuning-XXXXXX";
    cr_assert_eq(close(mkstemp(path)), 0);
    TEST_CASE(g) {
        network_without_precompiled_fusions(g);
        g->options.tuning_cache = path;
        g->options.tune = true;
        gpu_compare(g, TERCEL_PRECISION_FP16);
        g->options.tune = false;
        const tc_choice choices[] = {{COMPILED_FUSION, 0}, {7, 0}, {0, UINT32_MAX}};
        for (size_t i = 0; i < TC_COUNT(choices); i++) {
            force_choice(path, choices[i]);
            const test_result result = gpu_compare(g, TERCEL_PRECISION_FP16);
            cr_assert_eq(gpu_count_steps(&result, "cudnn_tensor_cores", ""), LAYERS);
            cr_assert_eq(gpu_count_steps(&result, "+epilogue", ""), i == 0 ? 0 : LAYERS);
        }
    }
    cr_assert_eq(unlink(path), 0);
}
