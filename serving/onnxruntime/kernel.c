/* Inputs are read where they lie. Outputs are copied, since ONNX Runtime wants their shapes before
 * it gives memory, and only a run tells those. */
#include "serving/onnxruntime/kernel.h"

#include "serving/onnxruntime/load.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct worker {
    tercel_context *context;
    struct worker *next;
} worker;

typedef struct kernel {
    ort_kernel base;
    tercel_model *model;
    const tercel_context_options *context_options;
    tercel_memory memory; /* of the outputs */
    size_t *input_places; /* of the model's inputs, among the node's */
    pthread_mutex_t lock; /* of `idle` */
    worker *idle;
} kernel;

/* ---- Contexts -------------------------------------------------------------------------------- */

static void free_worker(worker *w) {
    tercel_context_free(w->context);
    free(w);
}

static ort_status start_worker(const kernel *k, worker *w) {
    TC_PASS(tc_ort_status(tercel_context_create(k->model, k->context_options, &w->context)));
    for (size_t i = 0; i < tercel_model_output_count(k->model); i++)
        TC_PASS(tc_ort_status(tercel_context_bind_output(
            w->context, tercel_model_output(k->model, i)->name, k->memory, NULL, 0)));
    return NULL;
}

static ort_status take_worker(kernel *k, worker **taken) {
    pthread_mutex_lock(&k->lock);
    *taken = k->idle;
    if (k->idle) k->idle = k->idle->next;
    pthread_mutex_unlock(&k->lock);
    if (*taken) return NULL;
    TC_DEMAND_MEMORY(*taken = calloc(1, sizeof **taken));
    const ort_status status = start_worker(k, *taken);
    if (status) free_worker(*taken);
    return status;
}

static void give_back(kernel *k, worker *w) {
    pthread_mutex_lock(&k->lock);
    w->next = k->idle;
    k->idle = w;
    pthread_mutex_unlock(&k->lock);
}

/* ---- Runs ------------------------------------------------------------------------------------ */

static ort_status bind_input(const kernel *k, tercel_context *context, const ort_call *call,
                             size_t index) {
    const ort_value *value;
    tercel_tensor tensor;
    TC_PASS(ort.KernelContext_GetInput(call, k->input_places[index], &value));
    TC_PASS(tc_ort_view(value, &tensor));
    const char *name = tercel_model_input(k->model, index)->name;
    return tc_ort_status(tercel_context_set_input(context, name, &tensor));
}

static ort_status deliver_output(const kernel *k, tercel_context *context, ort_call *call,
                                 size_t index) {
    const tercel_tensor *result = tercel_context_output(context, index);
    ort_value *value;
    tercel_tensor target;
    TC_PASS(ort.KernelContext_GetOutput(call, index, result->shape, result->rank, &value));
    TC_PASS(tc_ort_view(value, &target));
    TC_DEMAND(target.type == result->type, ORT_FAIL, "'%s' is %s, but the model declares %s",
              tercel_model_output(k->model, index)->name, tercel_type_name(result->type),
              tercel_type_name(target.type));
    const size_t bytes = tercel_tensor_count(result) * tercel_type_size(result->type);
    return tc_ort_status(tercel_context_copy(context, (void *)target.data, target.memory,
                                             result->data, result->memory, bytes));
}

static ort_status run(const kernel *k, tercel_context *context, ort_call *call) {
    for (size_t i = 0; i < tercel_model_input_count(k->model); i++)
        TC_PASS(bind_input(k, context, call, i));
    TC_PASS(tc_ort_status(tercel_context_run(context)));
    TC_PASS(tc_ort_status(tercel_context_wait(context)));
    for (size_t i = 0; i < tercel_model_output_count(k->model); i++)
        TC_PASS(deliver_output(k, context, call, i));
    return NULL;
}

static ort_status compute(ort_kernel *base, void *state, ort_call *call) {
    (void)state;
    kernel *k = (kernel *)base;
    worker *w;
    TC_PASS(take_worker(k, &w));
    const ort_status status = run(k, w->context, call);
    give_back(k, w);
    return status;
}

/* ---- Loading --------------------------------------------------------------------------------- */

static ort_status create_state(ort_kernel *base, void *context, void **state) {
    (void)context;
    *state = base;
    return NULL;
}

static void release_state(ort_kernel *base, void *state) {
    (void)base, (void)state;
}

/* The fused node's ports have the order of a call. */
static ort_status load(kernel *k, tc_arena *arena, tc_part part, const ort_node *fused,
                       const tercel_options *options) {
    tc_ports given;
    TC_LIST(part.nodes, arena, part.graph, Graph, Nodes);
    TC_LIST(part.outputs, arena, fused, Node, Outputs);
    TC_LIST(given, arena, fused, Node, Inputs);
    TC_TAKE(part.inputs.items, arena, given.count);
    TC_DEMAND_MEMORY(k->input_places = calloc(given.count + 1, sizeof *k->input_places));
    for (size_t i = 0; i < given.count; i++) {
        if (tc_is_constant(given.items[i])) continue;
        k->input_places[part.inputs.count] = i;
        part.inputs.items[part.inputs.count++] = given.items[i];
    }
    TC_PASS(tc_load_part(&part, options, &k->model));
    k->memory = tc_gpu_of(k->model) == TC_ON_HOST ? TERCEL_HOST : TERCEL_DEVICE;
    return NULL;
}

ort_status tc_kernel_create(const ort_graph *graph, const ort_node *fused,
                            const tc_serving_settings *settings, ort_kernel **created) {
    kernel *k = calloc(1, sizeof *k);
    *created = (ort_kernel *)k;
    TC_DEMAND_MEMORY(k);
    k->base = (ort_kernel){ORT_VERSION, create_state, compute, release_state};
    k->context_options = &settings->context;
    pthread_mutex_init(&k->lock, NULL);
    tc_arena arena = {0};
    const ort_status status = load(k, &arena, (tc_part){graph}, fused, &settings->options);
    tc_arena_free(&arena);
    return status;
}

void tc_kernel_free(ort_kernel *base) {
    kernel *k = (kernel *)base;
    if (!k) return;
    for (worker *w; (w = k->idle); free_worker(w)) k->idle = w->next;
    tercel_model_free(k->model);
    pthread_mutex_destroy(&k->lock);
    free(k->input_places);
    free(k);
}
