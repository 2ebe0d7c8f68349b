/* Neither a tuning cache nor the tuner's need of memory can spoil a run. */
#include "tests/cuda/caller.h"

#include "engine/tuning/file.h"

#include <stdlib.h>
#include <unistd.h>

TestSuite(tuning, .init = gpu_require);

enum { LAYERS = 3 };

static tc_status set_choices(void *choice, tc_pool *pool TC_UNUSED, tc_tuning_entries *entries) {
    cr_assert_geq(entries->count, LAYERS);
    for (size_t i = 0; i < entries->count; i++) entries->items[i].choice = *(tc_choice *)choice;
    return TERCEL_OK;
}

/* Gives every layer and every fusion in the file this choice. */
static void force_choice(test_graph *g, const char *kernel, uint16_t variant) {
    tc_digest name = {0};
    tc_digest_add_text(&name, kernel);
    tc_choice choice = {.kernel = (uint32_t)name.low | 1, .variant = variant};
    OK(tc_tuning_file_update(g->pool, g->options.tuning_cache, set_choices, &choice));
}

/* No layer's epilogue is among those that cuDNN has precompiled. */
static void add_layers(test_graph *g) {
    test_value *x = TEST_OP(g, "LeakyRelu", gpu_conv(g, GPU_INPUT(g, 1, 16, 5, 5), 16, 16, 3, 1));
    test_value *y = gpu_conv(g, x, 16, 16, 1, 1);
    y = TEST_OP(g, "Add", TEST_OP(g, "Mul", y, TEST_OP(g, "Sigmoid", y)), x);
    TEST_OP(g, "HardSwish", TEST_OP(g, "Add", gpu_conv(g, y, 16, 16, 3, 1), y));
}

Test(tuning, any_choice_is_right_and_an_impossible_one_is_ignored) {
    static const struct {
        const char *kernel;
        uint16_t variant;
        const char *step; /* so many steps have this in their kernel's name */
        size_t count;
    } choices[] = {
        {"cudnn_compiled", 0, "+epilogue", 0},  {"cudnn_compiled", 3, "+epilogue", LAYERS},
        {"cudnn_bare", 1, "+epilogue", LAYERS}, {"cudnn", 11, "+epilogue", LAYERS},
        {"cublaslt", 2, "cublaslt", 1},         {"mma", UINT16_MAX, "mma", 0},
        {"softmax", 0, "+epilogue", LAYERS}};
    char path[] = "/tmp/tercel-tuning-XXXXXX";
    OK(close(mkstemp(path)));
    TEST_CASE(g) {
        add_layers(g);
        g->options.tuning_cache = path;
        gpu_compare(g, TERCEL_PRECISION_FP16);
        for (size_t i = 0; i < TC_COUNT(choices); i++) {
            force_choice(g, choices[i].kernel, choices[i].variant);
            const test_result result = gpu_compare(g, TERCEL_PRECISION_FP16);
            cr_assert_eq(gpu_count_steps(&result, choices[i].step, ""), choices[i].count,
                         "choice %zu", i);
        }
        force_choice(g, "mma", 0);
        const test_result result = gpu_compare(g, TERCEL_PRECISION_FP16);
        cr_assert_gt(gpu_count_steps(&result, "mma", ""), 0);
    }
    OK(unlink(path));
}

/* Contests and proofs execute kernels, and nothing else does while a context is prepared. */
static sim_counters prepare_context(gpu_session *s, bool keep) {
    const tc_tensor *x = &s->g->inputs.items[0]->tensor;
    const tercel_tensor shape = {TERCEL_INIT(tercel_tensor), .type = x->type,
                                 .rank = (size_t)x->shape.rank, .shape = x->shape.dims};
    OK(tercel_context_set_input(s->context, s->g->inputs.items[0]->name, &shape));
    OK(tercel_context_prepare(s->context));
    if (keep) OK(tercel_context_keep_plans(s->context));
    return gpu_counters();
}

Test(tuning, a_size_that_one_context_has_met_costs_another_nothing, .init = gpu_require_simulated) {
    enum { STAYS, IS_FREED, IS_KEPT_AND_FREED, FATES };
    TEST_CASES(g, FATES) {
        add_layers(g);
        g->inputs.items[0]->has_no_shape = true;
        const tercel_options options = {TERCEL_INIT(tercel_options), .device = "cuda",
                                        .precision = TERCEL_PRECISION_FP16, .tune = true,
                                        .disable = "tuning-cache"};
        const tercel_string file = test_serialize(g);
        gpu_session first = {g}, second = {g};
        OK(tercel_model_load_memory(file.data, file.size, &options, &second.model));
        OK(tercel_context_create(second.model, NULL, &first.context));
        OK(tercel_context_create(second.model, NULL, &second.context));
        const sim_counters cold = gpu_counters();
        const sim_counters warm = prepare_context(&first, test_case == IS_KEPT_AND_FREED);
        cr_assert_gt(warm.executed_kernels, cold.executed_kernels);
        cr_assert_gt(warm.cudnn_plans, cold.cudnn_plans);
        if (test_case == STAYS) cr_assert_gt(warm.cudnn_compilations, cold.cudnn_compilations);
        if (test_case != STAYS) tercel_context_free(first.context);
        const sim_counters shared = prepare_context(&second, false);
        cr_assert_eq(shared.executed_kernels, warm.executed_kernels);
        cr_assert_eq(shared.cudnn_plans, warm.cudnn_plans);
        cr_assert_eq(shared.cudnn_compilations, warm.cudnn_compilations);
        cr_assert_eq(shared.uploaded_bytes, warm.uploaded_bytes);
        if (test_case == STAYS) tercel_context_free(first.context);
        gpu_close(&second);
    }
}

static bool runs_within(test_graph *g, const char *disable, size_t device_bytes) {
    const tercel_limits limits = {TERCEL_INIT(tercel_limits), .device_bytes = device_bytes};
    tercel_options options = g->options;
    options.device = "cuda";
    options.precision = TERCEL_PRECISION_FP16;
    options.disable = disable;
    options.limits = &limits;
    return test_run(g, &options, NULL, 0).status == TERCEL_OK;
}

/* Most of this model's memory is weights, which each candidate packs in its own way. */
Test(tuning, a_model_that_fits_without_the_tuner_fits_with_it) {
    enum { STEP = 8 << 10, MOST = 512 << 10 };
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, 2, 64);
        for (int64_t width = 64; width < 128; width += 16)
            x = TEST_OP(
                g, "Relu",
                TEST_OP(g, "MatMul", x,
                        test_constant(g, TERCEL_FLOAT32, TC_SHAPE(width, width + 16), -0.1, 0.1)));
        size_t least = STEP;
        while (least < MOST && !runs_within(g, "tuning", least)) least += STEP;
        cr_assert_lt(least, MOST);
        for (size_t bytes = least; bytes < 2 * least; bytes += STEP)
            cr_assert(runs_within(g, NULL, bytes), "%zu bytes, where %zu would do", bytes, least);
    }
}
