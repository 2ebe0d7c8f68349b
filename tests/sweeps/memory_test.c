/* Every part of the API, with each of its requests for memory refused in turn. */
#include "engine/base/hash.h"
#include "tercel/plugin.h"
#include "tercel/quantize.h"
#include "tests/engine/layers.h"
#include "tests/support/detector.h"
#include "tests/sweeps/refusals.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char folder[32], source[64], target[64];

/* In memory if possible, since each of thousands of saves waits for the disk. */
static void make_folder(void) {
    snprintf(folder, sizeof folder, "%s/tercel-XXXXXX",
             access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm");
    cr_assert(mkdtemp(folder));
    snprintf(source, sizeof source, "%s/source.onnx", folder);
    snprintf(target, sizeof target, "%s/target.onnx", folder);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static bool remove_tree(const char *path) {
    return nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0;
}

static void remove_folder(void) {
    remove_tree(folder);
}

TestSuite(memory, .init = make_folder, .fini = remove_folder);

static void write_source(tercel_string bytes) {
    FILE *file = fopen(source, "wb");
    cr_assert(file && fwrite(bytes.data, bytes.size, 1, file) == 1 && fclose(file) == 0);
}

static uint64_t digest_target(void) {
    static char bytes[1 << 16];
    FILE *file = fopen(target, "rb");
    tc_digest digest = {0};
    tc_digest_add(&digest, bytes, fread(bytes, 1, sizeof bytes, file));
    fclose(file);
    return digest.low;
}

/* Saves and frees the graph. */
static uint64_t digest_saved(tercel_graph *graph) {
    PERSIST(tercel_graph_save(graph, target));
    tercel_graph_free(graph);
    return digest_target();
}

static tercel_tensor view_of(const tc_tensor *t) {
    return (tercel_tensor){TERCEL_INIT(tercel_tensor), t->type,       TERCEL_HOST,
                           (size_t)t->shape.rank,      t->shape.dims, t->data};
}

/* On the test's inputs. */
static tercel_context *run_in_new_context(const test_graph *g, const tercel_model *model) {
    tercel_context *context;
    PERSIST(tercel_context_create(model, NULL, &context));
    for (size_t i = 0; i < g->inputs.count; i++) {
        const tercel_tensor input = view_of(&g->inputs.items[i]->tensor);
        PERSIST(tercel_context_set_input(context, g->inputs.items[i]->name, &input));
    }
    PERSIST(tercel_context_prepare(context));
    PERSIST(tercel_context_run(context));
    return context;
}

static uint64_t digest_run(const test_graph *g, const tercel_model *model) {
    tercel_context *context = run_in_new_context(g, model);
    const tercel_plan_info *plan;
    const uint64_t digest = test_digest_outputs(context);
    PERSIST(tercel_context_plan(context, &plan));
    tercel_context_free(context);
    return digest;
}

static uint64_t load_and_run(const void *g, const tercel_options *options) {
    tercel_model *model;
    PERSIST(tercel_model_load(source, options, &model));
    const uint64_t digest = digest_run(g, model);
    tercel_model_free(model);
    return digest;
}

Test(memory, may_run_out_in_loading_planning_and_running) {
    TEST_CASE(g) {
        write_source(test_detector_of(g, 3).file);
        test_compare(g);
        sweep(load_and_run, g);
    }
}

static uint64_t share_plans(const void *g, const tercel_options *options) {
    tercel_model *model;
    PERSIST(tercel_model_load(source, options, &model));
    tercel_context *first = run_in_new_context(g, model);
    PERSIST(tercel_context_keep_plans(first));
    tercel_context_free(first);
    const uint64_t digest = digest_run(g, model);
    tercel_model_free(model);
    return digest;
}

Test(memory, may_run_out_while_plans_are_kept_and_shared) {
    TEST_CASE(g) {
        test_value *y = CONV(g, image(g, 1, 3, 40, 40), 3, 4, 1);
        test_value *ones = TEST_OP(g, "Expand", scalar(g, 1), TEST_OP(g, "Shape", y));
        TEST_OP(g, "Add", y, TEST_OP(g, "Exp", ones));
        write_source(test_serialize(g));
        sweep(share_plans, g);
    }
}

static uint64_t feed_back(const void *argument, const tercel_options *options) {
    const test_graph *g = argument;
    tercel_model *model;
    PERSIST(tercel_model_load(source, options, &model));
    tercel_context *context = run_in_new_context(g, model);
    for (int run = 0; run < 3; run++) {
        PERSIST(tercel_context_set_input(context, g->inputs.items[0]->name,
                                         tercel_context_output(context, 0)));
        PERSIST(tercel_context_run(context));
    }
    const tercel_string text = *(const tercel_string *)tercel_context_output(context, 0)->data;
    tc_digest digest = {0};
    tc_digest_add(&digest, text.data, text.size);
    tercel_context_free(context);
    tercel_model_free(model);
    return digest.low;
}

Test(memory, may_run_out_while_an_output_is_fed_back) {
    TEST_CASE(g) {
        test_value *x =
            test_input_of(g, (tc_tensor){TERCEL_STRING, TC_SHAPE(1), &(tercel_string){"ab", 2}});
        TEST_OP(g, "StringConcat", x, x);
        write_source(test_serialize(g));
        sweep(feed_back, g);
    }
}

/* ---- Graphs ---- */

typedef struct head {
    test_graph *g;
    const char *picture, *features, *boxes, *scores;
} head;

static head describe_head(test_graph *g) {
    test_value *x = image(g, 1, 3, 2, 2), *features = TEST_OP(g, "Relu", CONV(g, x, 3, 4, 1));
    test_value *boxes = RESHAPE(g, CONV(g, features, 4, 4, 1), 1, 4, 4);
    test_value *scores = TEST_OP(g, "Mul", boxes, TEST_OP(g, "Neg", scalar(g, 2)));
    write_source(test_serialize(g));
    return (head){g, x->name, features->name, boxes->name, scores->name};
}

#define SPECS(...)                                                                                 \
    (const tercel_tensor_spec *[]){                                                                \
        &(tercel_tensor_spec){TERCEL_INIT(tercel_tensor_spec), __VA_ARGS__}},                      \
        1

static uint64_t reshape(const void *argument, const tercel_options *options) {
    const head *h = argument;
    tercel_graph *graph;
    const tercel_graph_info *info;
    const tercel_input_form form = {TERCEL_INIT(tercel_input_form), .layout = TERCEL_LAYOUT_NHWC,
                                    .type = TERCEL_UINT8, .mean = &(double){128}, .mean_count = 1};
    const int64_t shape[] = {3, 3, 2, 2};
    PERSIST(tercel_graph_load(source, options, &graph));
    PERSIST(tercel_graph_fold(graph));
    PERSIST(tercel_graph_set_batch(graph, 2));
    PERSIST(tercel_graph_set_shapes(graph, SPECS(h->picture, .has_shape = true, 4, shape)));
    PERSIST(tercel_graph_convert_input(graph, &form));
    PERSIST(tercel_graph_cut(graph, NULL, 0, SPECS(h->boxes)));
    PERSIST(tercel_graph_add_outputs(graph, SPECS(h->features)));
    PERSIST(tercel_graph_describe(graph, &info));
    return digest_saved(graph);
}

static uint64_t free_batch(const void *argument TC_UNUSED, const tercel_options *options) {
    tercel_graph *graph;
    PERSIST(tercel_graph_load(source, options, &graph));
    PERSIST(tercel_graph_make_batch_free(graph));
    return digest_saved(graph);
}

Test(memory, may_run_out_in_making_a_batch_free) {
    TEST_CASE(g) {
        RESHAPE(g, TRANSPOSE(g, image(g, 1, 3, 2, 2), 1, 0, 2, 3), 6, 2);
        write_source(test_serialize(g));
        sweep(free_batch, g);
    }
}

static uint64_t append_and_lower(const void *argument, const tercel_options *options) {
    const head *h = argument;
    tercel_graph *graph;
    const tercel_nms_spec nms = {TERCEL_INIT(tercel_nms_spec), h->boxes, h->scores};
    PERSIST(tercel_graph_load(source, options, &graph));
    PERSIST(tercel_graph_append_nms(graph, &nms));
    PERSIST(tercel_graph_set_thresholds(graph, NULL, &(float){0.5F}, NULL));
    PERSIST(tercel_graph_lower(graph));
    return digest_saved(graph);
}

static tercel_status note_tensor(void *user, const tercel_origin *origin,
                                 const tercel_tensor *tensor) {
    tc_digest digest = {0};
    tc_digest_add(&digest, tensor->data,
                  tercel_tensor_count(tensor) * tercel_type_size(tensor->type));
    ((uint64_t *)user)[origin->index] = digest.low;
    return TERCEL_OK;
}

static uint64_t watch(const void *argument, const tercel_options *options) {
    uint64_t seen[32] = {0};
    const tercel_watch all = {TERCEL_INIT(tercel_watch), note_tensor, seen, .weights = true};
    tercel_graph *graph;
    tercel_model *model;
    PERSIST(tercel_graph_load(source, options, &graph));
    PERSIST(tercel_model_watch(graph, options, &all, &model));
    tc_digest digest = {digest_run(((const head *)argument)->g, model)};
    tc_digest_add(&digest, seen, sizeof seen);
    tercel_model_free(model);
    tercel_graph_free(graph);
    return digest.low;
}

/* A quantizer finishes only once, even if that fails. */
static tercel_status use_a_quantizer(const test_graph *g, tercel_graph *graph,
                                     const tercel_options *options) {
    tercel_quantizer *quantizer;
    const tercel_quantize_report *report;
    PERSIST(tercel_quantizer_create(graph, options, NULL, &quantizer));
    digest_run(g, tercel_quantizer_model(quantizer));
    begin_call();
    const tercel_status status = tercel_quantizer_finish(quantizer, &report);
    if (report && report->layers[0]->skipped) cr_assert_fail("%s", report->layers[0]->skipped);
    tercel_quantizer_free(quantizer);
    return status;
}

static uint64_t quantize(const void *argument, const tercel_options *options) {
    const test_graph *g = ((const head *)argument)->g;
    tercel_graph *graph;
    tercel_model *model;
    PERSIST(tercel_graph_load(source, options, &graph));
    PERSIST(use_a_quantizer(g, graph, options));
    PERSIST(tercel_model_from_graph(graph, options, &model));
    const uint64_t digest = digest_run(g, model);
    tercel_model_free(model);
    return digest ^ digest_saved(graph);
}

static uint64_t compare(const void *argument, const tercel_options *options) {
    const head *h = argument;
    const tercel_tensor picture = view_of(&h->g->inputs.items[0]->tensor), *inputs[] = {&picture};
    const tercel_compare_spec spec = {TERCEL_INIT(tercel_compare_spec), options,
                                      .input_names = &h->picture, inputs, 1};
    tercel_graph *graph;
    const tercel_comparison *comparison;
    PERSIST(tercel_graph_load(source, options, &graph));
    PERSIST(tercel_compare(graph, &spec, &comparison));
    tercel_graph_free(graph);
    PERSIST(tercel_comparison_save(comparison, "title", target));
    tercel_comparison_free(comparison);
    return digest_target();
}

static uint64_t save_case(const void *argument, const tercel_options *options) {
    tercel_graph *graph;
    tercel_model *model;
    PERSIST(tercel_graph_load(source, options, &graph));
    PERSIST(tercel_model_from_graph(graph, options, &model));
    tercel_context *context = run_in_new_context(((const head *)argument)->g, model);
    PERSIST(tercel_case_save(target, graph, context));
    PERSIST(tercel_case_add(target, context));
    tercel_context_free(context);
    tercel_model_free(model);
    tercel_graph_free(graph);
    struct stat about; /* a folder has a link from each of its own */
    if (stat(target, &about) != 0 || !remove_tree(target)) cr_assert_fail("no case was saved");
    return about.st_nlink;
}

static void sweep_head(scenario *play) {
    TEST_CASE(g) {
        const head h = describe_head(g);
        sweep(play, &h);
    }
}

Test(memory, may_run_out_in_edits_of_shapes_and_ports) {
    sweep_head(reshape);
}

Test(memory, may_run_out_in_edits_of_nms) {
    sweep_head(append_and_lower);
}

Test(memory, may_run_out_in_watching) {
    sweep_head(watch);
}

Test(memory, may_run_out_in_comparing) {
    sweep_head(compare);
}

Test(memory, may_run_out_in_saving_a_case) {
    sweep_head(save_case);
}

Test(memory, may_run_out_in_quantizing) {
    sweep_head(quantize);
}

/* ---- Operators of the user's ---- */

static tercel_status read_step(const tercel_call *call, void *params) {
    *(int64_t *)params = tercel_attribute_int(call, "step", 0);
    return TERCEL_OK;
}

static tercel_status infer_step(tercel_call *call) {
    *call->outputs[0] = (tercel_result){TERCEL_INT64};
    call->cpu_workspace_bytes = 100;
    return TERCEL_OK;
}

static tercel_status run_step(const tercel_call *call) {
    *(int64_t *)call->outputs[0]->data = *(const int64_t *)call->params;
    return TERCEL_OK;
}

static uint64_t extend(const void *g, const tercel_options *options) {
    const tercel_operator_spec step = {TERCEL_INIT(tercel_operator_spec),
                                       "test",
                                       "Step",
                                       1,
                                       .params_size = sizeof(int64_t),
                                       .configure = read_step,
                                       .infer = infer_step,
                                       .run_cpu = run_step};
    tercel_registry *registry;
    PERSIST(tercel_registry_create(options->allocator, &registry));
    PERSIST(tercel_registry_add(registry, &step));
    tercel_options extended = *options;
    extended.registry = registry;
    const uint64_t digest = load_and_run(g, &extended);
    tercel_registry_free(registry);
    return digest;
}

Test(memory, may_run_out_around_a_plugin) {
    TEST_CASE(g) {
        TEST_OP_WITH(g, "test.Step", TC_ATTRIBUTES(TC_INT("step", 7)), image(g, 1, 1, 1, 1));
        write_source(test_serialize(g));
        sweep(extend, g);
    }
}
