/* Loads a model, runs it on `ref` and on `cpu` or the device in TERCEL_TEST_DEVICE, and compares
 * the outputs.
 *
 * An input is an ONNX file. An initializer that it also lists as an input is taken out and fed to
 * the run, so that one file holds both a model and its data. */
#include "tests/fuzz/model/agreement.h"

#include <string.h>
#include <unistd.h>

static const tercel_limits LIMITS = {
    TERCEL_INIT(tercel_limits), .nesting = 6,     .nodes = 2000,           .tensor_bytes = 1 << 17,
    .folded_bytes = 1 << 12,    .loop_trips = 40, .image_pixels = 1 << 14, .host_bytes = 32 << 20,
    .device_bytes = 32 << 20};

enum { MOST_FEEDS = 32, TIME_LIMIT_MS = 500, TRIALS = 8 };
static const double TOLERANCE = 0.02;

typedef struct feeds {
    const tercel_tensor *tensors[MOST_FEEDS];
    const char *names[MOST_FEEDS];
    size_t count;
} feeds;

/* With its shape, so that the load checks the model too, unless the file declares none. */
static void declare(Onnx__ValueInfo *input, const tercel_tensor *tensor) {
    const Onnx__Type *old = WIRE_UNPACK(type, input->type);
    Onnx__Type *type = WIRE_NEW(type);
    type->tensor_type = WIRE_NEW(tensor_type);
    type->tensor_type->has_elem_type = input->has_type = true;
    type->tensor_type->elem_type = (int32_t)tensor->type;
    if (old && old->tensor_type && old->tensor_type->shape) {
        Onnx__Shape *shape = type->tensor_type->shape = WIRE_NEW(shape);
        for (size_t axis = 0; axis < tensor->rank; axis++) {
            WIRE_APPEND(shape, dim, WIRE_NEW(dimension));
            shape->dim[axis]->has_value = true;
            shape->dim[axis]->value = tensor->shape[axis];
        }
    }
    input->type = wire_pack(type);
}

static bool take_feed(Onnx__Graph *graph, wire_bytes stored, feeds *f) {
    const Onnx__Tensor *header = WIRE_UNPACK(tensor, stored);
    const size_t input = wire_find_input(graph, header ? header->name : NULL);
    if (input == graph->n_input || f->count == MOST_FEEDS ||
        tercel_tensor_decode(stored.data, stored.len, &f->tensors[f->count], &f->names[f->count]))
        return false;
    declare(graph->input[input], f->tensors[f->count++]);
    return true;
}

static wire_bytes take_feeds(wire_bytes file, feeds *f) {
    Onnx__Model *model = WIRE_UNPACK(model, file);
    Onnx__Graph *graph = model ? WIRE_UNPACK(graph, model->graph) : NULL;
    for (size_t i = graph ? graph->n_initializer : 0; i-- > 0;)
        if (take_feed(graph, graph->initializer[i], f)) WIRE_REMOVE(graph, initializer, i);
    if (f->count == 0) return file;
    model->graph = wire_pack(graph);
    return wire_pack(model);
}

static bool succeeds(tercel_status status) {
    FUZZ_CHECK(status != TERCEL_ERROR_INTERNAL, tercel_last_error());
    FUZZ_CHECK(status != TERCEL_ERROR_DEVICE, tercel_last_error());
    FUZZ_CHECK(status == TERCEL_OK || *tercel_last_error(), "a failure has no message");
    return status == TERCEL_OK;
}

static void touch(const tercel_tensor *tensor) {
    const size_t count = tercel_tensor_count(tensor);
    fuzz_touch(tensor->data, count * tercel_type_size(tensor->type));
    for (size_t i = 0; i < count && tensor->type == TERCEL_STRING; i++) {
        const tercel_string *string = (const tercel_string *)tensor->data + i;
        fuzz_touch(string->data, string->size);
    }
    for (size_t i = 0; i < count && tc_type_is(tensor->type, TC_CONTAINERS); i++)
        touch(((const tercel_tensor *const *)tensor->data)[i]);
}

static bool run(const tercel_model *model, tercel_context *context, const feeds *f) {
    for (size_t i = 0; i < f->count; i++)
        if (!succeeds(tercel_context_set_input(context, f->names[i], f->tensors[i]))) return false;
    const bool ran = succeeds(tercel_context_run(context));
    for (size_t i = 0; ran && i < tercel_model_output_count(model); i++)
        touch(tercel_context_output(context, i));
    const tercel_plan_info *plan;
    succeeds(tercel_context_plan(context, &plan));
    return ran;
}

/* Only a graph that can be edited has its notes read. */
static tercel_status load_through_graph(const char *path, const tercel_options *options,
                                        tercel_model **model) {
    tercel_graph *graph;
    *model = NULL;
    tercel_status status = tercel_graph_load(path, options, &graph);
    if (status != TERCEL_OK) return status;
    status = tercel_model_from_graph(graph, options, model);
    tercel_graph_free(graph);
    return status;
}

/* An archive that is a file is mapped, and its stored entries are used in place. */
static tercel_status load(wire_bytes bytes, const tercel_options *options, tercel_model **model) {
    const bool is_archive = bytes.len >= 2 && memcmp(bytes.data, "PK", 2) == 0;
    const bool as_graph = bytes.len % 3 == 0;
    if (!(is_archive || as_graph) || strcmp(options->device, "ref") == 0)
        return tercel_model_load_memory(bytes.data, bytes.len, options, model);
    char path[] = "/tmp/tercel-fuzz-XXXXXX";
    const int file = mkstemp(path);
    FUZZ_CHECK(write(file, bytes.data, bytes.len) == (ssize_t)bytes.len && !close(file), path);
    const tercel_status status =
        (as_graph ? load_through_graph : tercel_model_load)(path, options, model);
    unlink(path);
    return status;
}

/* A context that holds a run's outputs, or NULL if the model did not load or run. */
typedef struct outcome {
    tercel_context *context;
    size_t output_count;
} outcome;

static outcome load_and_run(wire_bytes file, const feeds *f, const char *device) {
    const tercel_options options = {TERCEL_INIT(tercel_options), .device = device, .threads = 1,
                                    .instruction_set = file.len % 4 ? NULL : "portable",
                                    .limits = &LIMITS};
    const tercel_context_options timed = {TERCEL_INIT(tercel_context_options),
                                          .time_limit_ms = TIME_LIMIT_MS};
    tercel_model *model;
    tercel_context *context = NULL;
    outcome result = {0};
    if (succeeds(load(file, &options, &model)) &&
        succeeds(tercel_context_create(model, &timed, &context)) && run(model, context, f))
        result = (outcome){context, tercel_model_output_count(model)};
    else
        tercel_context_free(context);
    tercel_model_free(model);
    return result;
}

static const char *difference(outcome actual, outcome reference, double tolerance) {
    const char *found = NULL;
    for (size_t i = 0; i < reference.output_count && !found; i++)
        found = fuzz_difference(tercel_context_output(actual.context, i),
                                tercel_context_output(reference.context, i), tolerance);
    return found;
}

/* Not so where an overflow decides, or a rounding: at a tie, a step or a cancellation. */
static bool is_steady(wire_bytes file, const feeds *f, outcome reference) {
    fuzz_seed(file.len);
    bool steady = !fuzz_has_extreme_attribute(file);
    for (size_t i = 0; i < f->count; i++) steady &= !fuzz_has_huge_number(f->tensors[i]);
    for (int trial = 0; trial < TRIALS && steady; trial++) {
        feeds nudged = *f;
        for (size_t i = 0; i < f->count; i++) nudged.tensors[i] = fuzz_nudged(f->tensors[i]);
        const outcome moved = load_and_run(file, &nudged, "ref");
        steady = moved.context && !difference(moved, reference, TOLERANCE / 2);
        tercel_context_free(moved.context);
    }
    return steady;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    feeds f = {0};
    const wire_bytes file = take_feeds((wire_bytes){size, (uint8_t *)data}, &f);
    const char *device = getenv("TERCEL_TEST_DEVICE");
    const outcome reference = load_and_run(file, &f, "ref");
    const outcome actual = load_and_run(file, &f, device ? device : "cpu");
    if (reference.context && actual.context && difference(actual, reference, TOLERANCE))
        FUZZ_CHECK(!is_steady(file, &f, reference), difference(actual, reference, TOLERANCE));
    tercel_context_free(actual.context);
    tercel_context_free(reference.context);
    for (size_t i = 0; i < f.count; i++) tercel_tensor_free(f.tensors[i]);
    wire_reset();
    return 0;
}
