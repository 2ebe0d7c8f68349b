/* accuracy.h from C: what the command and the Python package cannot show. */
#include "tercel/accuracy.h"
#include "tests/support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OK(call) cr_assert_eq((call), TERCEL_OK, "%s", tercel_last_error())

static const float X[] = {1, -2, 3};
static const tercel_tensor INPUT = {
    TERCEL_INIT(tercel_tensor), TERCEL_FLOAT32, TERCEL_HOST, 1, (const int64_t[]){3}, X};

/* x, then Neg, Relu and Exp. */
static tercel_graph *load_chain(test_graph *g) {
    test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(3), 0, 0, 0);
    TEST_OP(g, "Exp", TEST_OP(g, "Relu", TEST_OP(g, "Neg", x)));
    const tercel_string bytes = test_serialize(g);
    char path[] = "/tmp/tercel-accuracy-XXXXXX";
    const int file = mkstemp(path);
    cr_assert_eq(write(file, bytes.data, bytes.size), (ssize_t)bytes.size);
    close(file);
    tercel_graph *graph;
    const tercel_status status = tercel_graph_load(path, NULL, &graph);
    unlink(path);
    OK(status);
    return graph;
}

static const char *input_name(tercel_graph *graph) {
    const tercel_graph_info *info;
    OK(tercel_graph_describe(graph, &info));
    return info->inputs[0]->name;
}

typedef struct sightings {
    float second[3]; /* the middle element, by the tensor's index */
    size_t count, stop_after;
} sightings;

static tercel_status note(void *user, const tercel_origin *origin, const tercel_tensor *tensor) {
    sightings *seen = user;
    seen->second[origin->index] = ((const float *)tensor->data)[1];
    return ++seen->count == seen->stop_after ? TERCEL_ERROR_IO : TERCEL_OK;
}

Test(watch, shows_each_tensor_in_each_run_and_may_be_stopped) {
    TEST_CASE(g) {
        tercel_graph *graph = load_chain(g);
        sightings seen = {.stop_after = 2};
        const tercel_watch watch = {TERCEL_INIT(tercel_watch), note, &seen};
        tercel_model *watched, *plain;
        tercel_context *context;
        OK(tercel_model_watch(graph, NULL, &watch, &watched));
        OK(tercel_model_from_graph(graph, NULL, &plain));
        cr_assert_eq(tercel_model_watched_count(plain), 0);
        cr_assert_eq(tercel_model_output_count(watched), 1);
        cr_assert_str_eq(tercel_model_watched(watched, 1)->op, "Relu");
        cr_assert_null(tercel_model_watched(watched, 3));
        tercel_model_free(plain);

        OK(tercel_context_create(watched, NULL, &context));
        OK(tercel_context_set_input(context, input_name(graph), &INPUT));
        cr_assert_eq(tercel_context_run(context), TERCEL_ERROR_IO);
        OK(tercel_context_run(context));
        cr_assert_eq(seen.count, 2 + 3);
        cr_assert(seen.second[0] == 2 && seen.second[1] == 2);
        cr_assert_float_eq(seen.second[2], 7.389056, 1e-5);
        tercel_context_free(context);
        tercel_model_free(watched);
        tercel_graph_free(graph);
    }
}

typedef struct ration {
    size_t left, live;
} ration;

static void *allocate(void *user, size_t bytes, size_t alignment) {
    ration *r = user;
    if (r->left == 0) return NULL;
    r->left--, r->live++;
    return aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

static void release(void *user, void *memory) {
    ((ration *)user)->live--;
    free(memory);
}

/* Has x's values for every tensor, which suits no node. */
static tercel_status always_x(void *user, const char *name, const tercel_tensor **tensor) {
    (void)user, (void)name;
    *tensor = &INPUT;
    return TERCEL_OK;
}

static tercel_status compare_with(ration *r, tercel_graph *graph, bool saved) {
    const tercel_allocator allocator = {TERCEL_INIT(tercel_allocator), allocate, release, r};
    const tercel_options options = {TERCEL_INIT(tercel_options), .device = "cpu", .threads = 1,
                                    .allocator = &allocator};
    const tercel_compare_spec spec = {TERCEL_INIT(tercel_compare_spec),
                                      .options = &options,
                                      .saved = saved ? always_x : NULL,
                                      .input_names = (const char *[]){input_name(graph)},
                                      .inputs = (const tercel_tensor *[]){&INPUT},
                                      .input_count = 1,
                                      .bisect = true};
    const tercel_comparison *comparison;
    const tercel_status status = tercel_compare(graph, &spec, &comparison);
    if (status == TERCEL_OK) {
        cr_assert_eq(comparison->agree, !saved);
        cr_assert_eq(comparison->culprit, saved ? comparison->tensors[0] : NULL);
    }
    tercel_comparison_free(comparison);
    return status;
}

Test(compare, survives_every_failure_to_allocate) {
    TEST_CASE(g) {
        tercel_graph *graph = load_chain(g);
        for (int saved = 0; saved < 2; saved++) {
            tercel_status status = TERCEL_ERROR_MEMORY;
            for (size_t allowed = 0; status == TERCEL_ERROR_MEMORY; allowed++) {
                ration r = {allowed};
                status = compare_with(&r, graph, saved);
                cr_assert_eq(r.live, 0);
            }
            OK(status);
        }
        tercel_graph_free(graph);
    }
}

static tercel_status give_up(void *user, size_t done, size_t total) {
    (void)user;
    return done == total ? TERCEL_ERROR_CANCELLED : TERCEL_OK;
}

Test(compare, counts_up_to_its_total_and_may_be_stopped) {
    TEST_CASE(g) {
        tercel_graph *graph = load_chain(g);
        const tercel_compare_spec spec = {TERCEL_INIT(tercel_compare_spec), .saved = always_x,
                                          .progress = give_up};
        const tercel_comparison *comparison;
        cr_assert_eq(tercel_compare(graph, &spec, &comparison), TERCEL_ERROR_CANCELLED);
        cr_assert_null(comparison);
        tercel_graph_free(graph);
    }
}

Test(accuracy, refuses_what_is_missing) {
    TEST_CASE(g) {
        tercel_graph *graph = load_chain(g);
        tercel_model *model;
        tercel_context *context;
        const tercel_comparison *comparison;
        tercel_watch watch = {TERCEL_INIT(tercel_watch)};
        cr_assert_eq(tercel_model_watch(graph, NULL, &watch, &model), TERCEL_ERROR_ARGUMENT);
        watch = (tercel_watch){TERCEL_INIT(tercel_watch), note, .tensors = {NULL, 1}};
        cr_assert_eq(tercel_model_watch(graph, NULL, &watch, &model), TERCEL_ERROR_ARGUMENT);
        const tercel_compare_spec spec = {TERCEL_INIT(tercel_compare_spec), .input_count = 1};
        cr_assert_eq(tercel_compare(graph, &spec, &comparison), TERCEL_ERROR_ARGUMENT);

        OK(tercel_model_from_graph(graph, NULL, &model));
        OK(tercel_context_create(model, NULL, &context));
        cr_assert_eq(tercel_case_save("never", graph, context), TERCEL_ERROR_ARGUMENT);
        cr_assert_eq(tercel_context_output_role(context, 0), TERCEL_ROLE_NONE);
        tercel_context_free(context);
        tercel_model_free(model);
        tercel_graph_free(graph);
    }
}

Test(accuracy, finds_the_wrong_channel) {
    const int64_t shape[] = {2, 3};
    const float right[] = {640, 0.5f, 300, 200, 0.25f, 100}, lost[] = {640, 0, 300, 200, 0, 100};
    const tercel_tensor want = {TERCEL_INIT(tercel_tensor), .type = TERCEL_FLOAT32, .rank = 2,
                                .shape = shape, .data = right};
    tercel_tensor got = want;
    tercel_channel_tolerance tolerance = {TERCEL_INIT(tercel_channel_tolerance),
                                          .arithmetic = TERCEL_ARITHMETIC_16_BIT};
    tercel_wrong_channel wrong;
    OK(tercel_find_wrong_channel(&got, &want, &tolerance, &wrong));
    cr_assert_not(wrong.found);
    got.data = lost;
    OK(tercel_find_wrong_channel(&got, &want, &tolerance, &wrong));
    cr_assert(wrong.found && wrong.axis == 1 && wrong.index == 1);
    cr_assert(wrong.error == 0.5 && wrong.scale == 0.5);
    tolerance.atol = 0.6;
    OK(tercel_find_wrong_channel(&got, &want, &tolerance, &wrong));
    cr_assert_not(wrong.found);

    cr_assert_eq(tercel_find_wrong_channel(&INPUT, &want, NULL, &wrong), TERCEL_ERROR_ARGUMENT);
    tolerance.arithmetic = (tercel_arithmetic)3;
    cr_assert_eq(tercel_find_wrong_channel(&got, &want, &tolerance, &wrong), TERCEL_ERROR_ARGUMENT);
}

/* Each of two images has three rows. Two of them are detections in the first, none in the other. */
static tercel_context *run_detector(test_graph *g) {
    test_value *boxes = TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(2, 2, 4), 0, 0, 2, 2, 5, 5, 8, 9,
                                      0, 0, 2, 2, 5, 5, 8, 9);
    test_value *scores =
        TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(2, 2, 2), 0.75, 0, 0, 0.875, 0, 0, 0, 0);
    TEST_NODE(g, "EfficientNMS_TRT", TC_ATTRIBUTES(TC_INT("max_output_boxes", 3)), 4, boxes,
              scores);
    const tercel_string file = test_serialize(g);
    const tercel_options options = {TERCEL_INIT(tercel_options), .device = "cpu"};
    tercel_model *model;
    tercel_context *context;
    OK(tercel_model_load_memory(file.data, file.size, &options, &model));
    OK(tercel_context_create(model, NULL, &context));
    tercel_model_free(model);
    cr_assert_eq(tercel_context_image_count(context), 0);
    OK(tercel_context_run(context));
    return context;
}

Test(detections, are_read_without_their_padding_and_as_many_as_fit) {
    TEST_CASE(g) {
        tercel_context *context = run_detector(g);
        tercel_detection_row rows[2] = {[1].score = -1};
        cr_assert_eq(tercel_context_image_count(context), 2);
        cr_assert_eq(tercel_context_detections(context, 0, rows, 1), 2);
        cr_assert(rows[0].score == 0.875 && rows[0].class_index == 1 && rows[0].box[3] == 9);
        cr_assert_eq(rows[1].score, -1);
        cr_assert_eq(tercel_context_detections(context, 0, NULL, 0), 2);
        cr_assert_eq(tercel_context_detections(context, 1, rows, 2), 0);
        cr_assert_eq(tercel_context_detections(context, 2, rows, 2), 0);
        cr_assert_eq(tercel_context_detections(NULL, 0, rows, 2), 0);
        tercel_context_free(context);
    }
}

Test(verify, judges_the_outputs_that_are_expected) {
    TEST_CASE(g) {
        tercel_context *context = run_detector(g);
        const tercel_tensor scores = {TERCEL_INIT(tercel_tensor), .type = TERCEL_FLOAT32, .rank = 2,
                                      .shape = (const int64_t[]){2, 3},
                                      .data = (const float[]){0.875F, 0.5F, 0, 0, 0, 0}};
        const tercel_tensor *expected[4] = {[2] = &scores};
        tercel_verdict verdicts[4];
        OK(tercel_context_verify(context, NULL, expected, verdicts));
        cr_assert(verdicts[0].passed && !verdicts[2].passed);
        cr_assert(verdicts[2].missed == 1 && verdicts[2].max_error == 0.25);
        const tercel_tolerance wide = {TERCEL_INIT(tercel_tolerance), .atol = &(double){0.25}};
        OK(tercel_context_verify(context, &wide, expected, verdicts));
        cr_assert(verdicts[2].passed);
        cr_assert_eq(tercel_context_verify(context, NULL, NULL, verdicts), TERCEL_ERROR_ARGUMENT);
        tercel_context_free(context);
    }
}
