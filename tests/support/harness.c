/* The targets, and the checks that hold each of them to a model's expected behaviour. */
#include "tests/support/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct target {
    const char *device, *instruction_set;
    size_t threads;
    tercel_precision precision;
} target;

/* `ref` comes first, and the best target second. */
typedef struct target_list {
    target items[7];
    size_t count;
} target_list;

static void fail(test_graph *g, const target *t, const char *what) {
    cr_log_error("%s", test_describe(g));
    cr_assert_fail("on %s (%s, %zu threads), seed %llu: %s", t->device,
                   t->instruction_set ? t->instruction_set : "default", t->threads,
                   (unsigned long long)g->seed, what);
}

static test_result run_on(test_graph *g, const target *t, const tc_tensor *like, size_t count) {
    tercel_options options = g->options;
    options.device = t->device;
    options.instruction_set = t->instruction_set;
    options.threads = t->threads;
    options.precision = t->precision;
    return test_run(g, &options, like, count);
}

bool test_machine_has(const char *instruction_set) {
    const target alone = {.device = "cpu", .instruction_set = instruction_set, .threads = 1};
    test_graph *g = test_graph_create(0);
    test_output(g, test_input(g, TERCEL_FLOAT32, TC_SHAPE(1), 0, 1));
    const bool has = run_on(g, &alone, NULL, 0).status != TERCEL_ERROR_DEVICE;
    test_graph_free(g);
    return has;
}

static tercel_precision chosen_precision(void) {
    const char *name = getenv("TERCEL_TEST_PRECISION");
    if (!name || strcmp(name, "fp32") == 0) return TERCEL_PRECISION_FP32;
    if (strcmp(name, "tf32") == 0) return TERCEL_PRECISION_TF32;
    if (strcmp(name, "fast") == 0) return TERCEL_PRECISION_FAST;
    cr_assert(strcmp(name, "fp16") == 0, "TERCEL_TEST_PRECISION must be fp32, tf32, fp16 or fast");
    return TERCEL_PRECISION_FP16;
}

static const target_list *targets(void) {
    static const char *const sets[] = {"avx512", "avx2", "neon", "portable"};
    static target_list list;
    if (list.count > 0) return &list;
    list.items[list.count++] = (target){"ref", NULL, 1};
    const char *device = getenv("TERCEL_TEST_DEVICE");
    if (device) list.items[list.count++] = (target){device, NULL, 1, chosen_precision()};
    for (size_t i = 0; !device && i < TC_COUNT(sets); i++) {
        const target alone = {"cpu", sets[i], 1}, shared = {"cpu", sets[i], 3};
        if (!test_machine_has(sets[i])) continue; /* harness_test.c reports the skip */
        list.items[list.count++] = alone;
        list.items[list.count++] = shared;
    }
    cr_assert(list.count > 1, "the cpu device loads with no instruction set");
    return &list;
}

bool test_targets_cpu(void) {
    return strcmp(targets()->items[1].device, "cpu") == 0;
}

void test_require_cpu(void) {
    if (!test_targets_cpu()) cr_skip_test("for the CPU");
}

void test_require_threads_after_fork(void) {
#ifdef QEMU_BEFORE_9
    cr_skip_test("this qemu aborts when the child of a program with threads starts one");
#endif
}

bool test_targets_half(void) {
    return targets()->items[1].precision == TERCEL_PRECISION_FP16;
}

bool test_targets_turing(void) {
    bool turing = false;
    TEST_CASE(g) {
        test_output(g, test_input(g, TERCEL_FLOAT32, TC_SHAPE(1), 0, 1));
        const tercel_string file = test_serialize(g);
        tercel_model *model;
        g->options.device = targets()->items[1].device;
        cr_assert_eq(tercel_model_load_memory(file.data, file.size, &g->options, &model),
                     TERCEL_OK);
        turing = strstr(tercel_model_device(model)->description, "sm_75");
        tercel_model_free(model);
    }
    return turing;
}

/* But for the offset, a case's seed ends in its number. */
static bool is_left_out(const test_graph *g) {
    const char *limit = getenv("TERCEL_TEST_MODELS"), *offset = getenv("TERCEL_TEST_SEED");
    if (!limit) return false;
    char *end;
    const unsigned long most = strtoul(limit, &end, 10);
    cr_assert(most > 0 && !*end, "TERCEL_TEST_MODELS must be a number above 0");
    return (g->seed - (offset ? strtoull(offset, NULL, 10) : 0)) % 1000 >= most;
}

test_result test_run_reference(test_graph *g) {
    return run_on(g, &targets()->items[0], NULL, 0);
}

test_result test_run_target(test_graph *g) {
    return run_on(g, &targets()->items[1], NULL, 0);
}

/* No test can ask for more than the mantissa in use holds. The factor allows for the few roundings
 * between the inputs and an output. */
static test_tolerance tolerance_for(const test_graph *g, const target *t, tercel_type type) {
    test_tolerance tolerance = g->tolerance;
    if (t->precision > TERCEL_PRECISION_FP32) {
        tolerance.relative = fmax(tolerance.relative, 16 * 0x1p-11);
        tolerance.absolute = fmax(tolerance.absolute, 2 * 0x1p-11);
    }
    if (tolerance.relative > 0 && (type == TERCEL_FLOAT16 || type == TERCEL_BFLOAT16))
        tolerance.relative =
            fmax(tolerance.relative, 4 * (type == TERCEL_FLOAT16 ? 0x1p-11 : 0x1p-8));
    return tolerance;
}

static test_result hold_to(test_graph *g, const target *t, const tc_tensor *expected,
                           size_t count) {
    const test_result result = run_on(g, t, expected, count);
    if (result.status != TERCEL_OK) fail(g, t, result.message);
    if (result.output_count != count || count == 0)
        fail(g, t,
             test_format(g, "there are %zu outputs to check, and %zu expected", result.output_count,
                         count));
    for (size_t i = 0; i < TC_MIN(count, result.output_count); i++) {
        const char *difference = test_difference(g, &result.outputs[i], &expected[i],
                                                 tolerance_for(g, t, expected[i].type));
        if (difference) fail(g, t, test_format(g, "output %zu: %s", i, difference));
    }
    return result;
}

/* Returns the best target's result. */
static test_result compare(test_graph *g) {
    const target_list *list = targets();
    const test_result reference = test_run_reference(g);
    if (reference.status != TERCEL_OK) fail(g, &list->items[0], reference.message);
    const test_result best = hold_to(g, &list->items[1], reference.outputs, reference.output_count);
    for (size_t i = 2; i < list->count; i++)
        hold_to(g, &list->items[i], reference.outputs, reference.output_count);
    return best;
}

void test_compare(test_graph *g) {
    if (!is_left_out(g)) compare(g);
}

void test_expect(test_graph *g, const tc_tensor *expected, size_t count) {
    if (is_left_out(g)) return;
    const target_list *list = targets();
    for (size_t i = 0; i < list->count; i++) hold_to(g, &list->items[i], expected, count);
}

void test_expect_error(test_graph *g, tercel_status status, const char *text) {
    if (is_left_out(g)) return;
    const target_list *list = targets();
    for (size_t i = 0; i < list->count; i++) {
        const test_result result = run_on(g, &list->items[i], NULL, 0);
        if (result.status == status && strstr(result.message, text)) continue;
        fail(g, &list->items[i],
             test_format(g, "expected status %d with \"%s\", but got %d with \"%s\"", status, text,
                         result.status, result.message));
    }
}

/* Also lists the whole plan in `listing`. */
static size_t count_steps(test_graph *g, test_result result, const char *op, const char *kernel,
                          const char **listing) {
    if (result.status != TERCEL_OK) fail(g, &targets()->items[1], result.message);
    if (op && strrchr(op, '.')) op = strrchr(op, '.') + 1;
    size_t count = 0;
    *listing = "";
    for (size_t i = 0; i < result.plan.step_count; i++) {
        const tercel_step_info *step = &result.steps[i];
        count += (!op || strcmp(step->op, op) == 0) && (!kernel || strstr(step->kernel, kernel));
        *listing =
            test_format(g, "%s\n  %s by %s: %s", *listing, step->op, step->kernel, step->output);
    }
    return count;
}

size_t test_count_steps(test_graph *g, const char *op, const char *kernel) {
    const char *listing;
    return count_steps(g, test_run_target(g), op, kernel, &listing);
}

static void expect_steps(test_graph *g, test_result result, const char *op, const char *kernel,
                         size_t count) {
    const char *listing;
    const size_t found = count_steps(g, result, op, kernel, &listing);
    if (found != count)
        fail(g, &targets()->items[1],
             test_format(g, "%zu steps, not %zu, are %s by %s:%s", found, count,
                         op ? op : "any operator", kernel ? kernel : "any kernel", listing));
}

void test_expect_steps(test_graph *g, const char *op, const char *kernel, size_t count) {
    if (!is_left_out(g)) expect_steps(g, test_run_target(g), op, kernel, count);
}

void test_compare_tuned(test_graph *g) {
    if (!is_left_out(g)) expect_steps(g, compare(g), NULL, "reference", 0);
}
