/* Picks an engine for a convolution: the best by cuDNN's heuristics that passes its proof. One that
 * had to be compiled is saved, and a later process starts with that. */
#include "cuda/libraries/cudnn_plan.h"

#include "cuda/libraries/cudnn_saved.h"
#include "cuda/libraries/cudnn_shared_kernels.h"
#include "cuda/libraries/imports.h"
#include "cuda/libraries/proof.h"
#include "cuda/memory.h"

/* Engines without tensor cores, which strict float32 needs, rank in the twenties. */
enum { MAX_CONFIGS = 64 };

typedef struct search_state {
    tc_cuda_device *device;
    const tc_cudnn_problem *problem;
    tc_cudnn_search search;
    tc_digest key;
    tc_cudnn_plan *plan;
    tc_descriptor kernel_cache; /* NULL unless the graph is dynamic */
    unsigned met, disproved;    /* acceptable engines so far, and those that failed their proof */
} search_state;

/* A bit for each numerical note and each behaviour note. */
typedef struct notes {
    unsigned numerical, behavior;
} notes;

static notes read_notes(tc_describer *d, tc_descriptor config) {
    enum { CAPACITY = 32 };
    cudnnBackendNumericalNote_t numerical[CAPACITY];
    cudnnBackendBehaviorNote_t behavior[CAPACITY];
    tc_descriptor engine = tc_describe(d, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    TC_GET(d, config, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &engine);
    notes found = {0};
    int64_t count = TC_GET(d, engine, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, CAPACITY, numerical);
    while (count > 0) found.numerical |= 1U << numerical[--count] % CAPACITY;
    count = TC_GET(d, engine, ENGINE_BEHAVIOR_NOTE, BEHAVIOR_NOTE, CAPACITY, behavior);
    while (count > 0) found.behavior |= 1U << behavior[--count] % CAPACITY;
    return found;
}

#define NUMERICAL(name) (1U << CUDNN_NUMERICAL_NOTE_##name)
#define COMPILED (1U << CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)

/* Tensor cores lose nothing of int8. */
static bool may_use_tensor_cores(const search_state *s) {
    return s->problem->type == TERCEL_INT8 ||
           tc_cuda_may_round(s->device, s->problem->type, s->problem->pinned);
}

/* Results must be repeatable, and no less exact than the precision promises. FFT and Winograd
 * would also spread one infinite input over a whole tile. */
static bool is_acceptable(const search_state *s, notes engine) {
    unsigned refused = NUMERICAL(DOWN_CONVERT_INPUTS) | NUMERICAL(REDUCED_PRECISION_REDUCTION) |
                       NUMERICAL(NONDETERMINISTIC) | NUMERICAL(FFT) | NUMERICAL(WINOGRAD) |
                       NUMERICAL(WINOGRAD_TILE_4x4) | NUMERICAL(WINOGRAD_TILE_6x6) |
                       NUMERICAL(WINOGRAD_TILE_13x13);
    if (!may_use_tensor_cores(s)) refused |= NUMERICAL(TENSOR_CORE);
    if (s->search.needs_tensor_cores && !(engine.numerical & NUMERICAL(TENSOR_CORE))) return false;
    return !(engine.numerical & refused) &&
           (s->search.may_compile || !(engine.behavior & COMPILED));
}

/* Every context pays for the largest workspace, and engines that unfold the input ask for a lot. */
static int64_t workspace_limit(const tc_cudnn_problem *p) {
    const int64_t weights = p->x.dims[3] * p->y.dims[3] * p->window.kernel[0] * p->window.kernel[1];
    return (64 << 20) + 8 * (tc_shape_count(&p->x) + tc_shape_count(&p->y) + weights);
}

static tc_status call_for_proof(const void *argument, const tc_buffers *buffers,
                                cudaStream_t stream) {
    const search_state *s = argument;
    TC_TRY(tc_cudnn_status(tc_nvidia.cudnnSetStream(s->device->planner, stream),
                           "setting its stream"));
    return tc_cudnn_call(s->device->planner, s->plan, buffers);
}

static tc_status prove(search_state *s) {
    const tc_proof trial = {.product = &s->plan->product,
                            .workspace_bytes = s->plan->workspace_bytes,
                            .rounds = s->plan->tensor_cores,
                            .call = call_for_proof,
                            .algorithm = s};
    const tc_status status = tc_prove(s->device, &trial);
    if (status != TERCEL_OK) s->plan->plan = NULL;
    return status;
}

/* Leaves the plan's descriptor NULL if the engine turns out not to do. */
static tc_status finalize(search_state *s, tc_describer *d, tc_descriptor plan, notes engine) {
    int64_t bytes = 0;
    tc_describe_handle(d, plan, true, s->device->planner);
    TC_GET(d, tc_describe_end(d, plan), EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, &bytes);
    if (d->status == TERCEL_ERROR_UNSUPPORTED) return TERCEL_OK;
    /* The compiler may be missing, which leaves the precompiled engines. */
    if (d->status == TERCEL_ERROR_DEVICE && engine.behavior & COMPILED)
        return tc_check_device("planning a convolution");
    TC_TRY(d->status);
    if (bytes > workspace_limit(s->problem)) return TERCEL_OK;
    s->plan->plan = plan;
    s->plan->workspace_bytes = (size_t)bytes;
    s->plan->tensor_cores = engine.numerical & NUMERICAL(TENSOR_CORE);
    return TERCEL_OK;
}

static tc_status try_config(search_state *s, tc_descriptor config, notes engine) {
    tc_describer d = {&s->plan->descriptors};
    tc_descriptor plan = tc_describe(&d, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    TC_LINK(&d, plan, EXECUTION_PLAN_ENGINE_CONFIG, config);
#if TC_CUDNN_HAS_KERNEL_CACHES
    if (s->kernel_cache) TC_LINK(&d, plan, EXECUTION_PLAN_KERNEL_CACHE, s->kernel_cache);
#endif
    TC_TRY(finalize(s, &d, plan, engine));
    if (!s->plan->plan) return TERCEL_OK;
    const tc_status status = prove(s);
    if (status == TERCEL_OK && engine.behavior & COMPILED)
        return tc_cudnn_save(s->device, s->key, s->plan);
    if (status != TERCEL_ERROR_UNSUPPORTED) return status;
    if (s->disproved++ == 0) tc_warn_of_algorithm(s->device, &s->plan->product);
    return TERCEL_OK;
}

static tc_status restore(search_state *s, const tc_saved_plan *saved) {
    const notes engine = {.numerical = saved->tensor_cores ? NUMERICAL(TENSOR_CORE) : 0,
                          .behavior = COMPILED};
    tc_describer d = {&s->plan->descriptors};
    tc_descriptor plan = tc_describe(&d, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    TC_SET(&d, plan, EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, (int64_t)saved->length, saved->json);
    TC_TRY(finalize(s, &d, plan, engine));
    s->plan->rank = saved->rank;
    const tc_status status = s->plan->plan ? prove(s) : TERCEL_ERROR_UNSUPPORTED;
    if (status != TERCEL_ERROR_UNSUPPORTED) return status;
    tc_log(s->device->base.settings, TERCEL_LOG_INFO, "a saved plan is compiled again: %s",
           tc_message_buffer());
    return TERCEL_OK;
}

static tc_status try_saved(search_state *s) {
    tc_pool pool = {.allocator = s->plan->descriptors.allocator};
    tc_saved_plan saved;
    tc_status status = tc_cudnn_read_saved(&pool, s->device, s->key, &saved);
    if (status == TERCEL_OK && saved.json) status = restore(s, &saved);
    tc_pool_free(&pool);
    return status;
}

/* Tries the first `capacity` results from `first` on. Making a descriptor for each has its cost. */
static tc_status try_results(search_state *s, tc_descriptor heuristics, int64_t first,
                             int64_t capacity) {
    tc_describer d = {&s->plan->descriptors};
    tc_descriptor configs[MAX_CONFIGS];
    for (int i = 0; i < capacity; i++)
        configs[i] = tc_describe(&d, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    const int64_t count =
        TC_GET(&d, heuristics, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, capacity, configs);
    for (int64_t i = first; i < count && !s->plan->plan; i++) {
        const notes engine = read_notes(&d, configs[i]);
        TC_TRY(d.status);
        if (!is_acceptable(s, engine)) continue;
        s->plan->rank = s->met++;
        if (s->plan->rank >= s->search.skip) TC_TRY(try_config(s, configs[i], engine));
    }
    return d.status;
}

static tc_status try_heuristics(search_state *s, cudnnBackendHeurMode_t mode) {
    enum { LIKELY = 4 };
    tc_describer d = {&s->plan->descriptors};
    tc_descriptor heuristics = tc_describe(&d, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    TC_LINK(&d, heuristics, ENGINEHEUR_OPERATION_GRAPH, s->plan->graph.descriptor);
    TC_SET(&d, heuristics, ENGINEHEUR_MODE, HEUR_MODE, 1, &mode);
    tc_describe_end(&d, heuristics);
    tc_status status = d.status;
    if (status == TERCEL_OK) status = try_results(s, heuristics, 0, LIKELY);
    if (status == TERCEL_OK && !s->plan->plan)
        status = try_results(s, heuristics, LIKELY, MAX_CONFIGS);
    return status == TERCEL_ERROR_UNSUPPORTED ? TERCEL_OK : status;
}

static tc_status find_engine(search_state *s) {
    const tc_status status = tc_cudnn_describe_graph(&s->plan->descriptors, s->device->planner,
                                                     s->problem, s->kernel_cache, &s->plan->graph);
    if (status != TERCEL_OK) return status == TERCEL_ERROR_UNSUPPORTED ? TERCEL_OK : status;
    if (s->search.may_compile) TC_TRY(try_saved(s));
    if (!s->plan->plan) TC_TRY(try_heuristics(s, CUDNN_HEUR_MODE_A));
    return s->plan->plan ? TERCEL_OK : try_heuristics(s, CUDNN_HEUR_MODE_FALLBACK);
}

static void destroy_plan(void *argument) {
    tc_cudnn_plan *plan = argument;
    tc_pool_free(&plan->descriptors);
    pthread_mutex_destroy(&plan->lock);
}

static tc_images images_of(const tc_shape *shape, int64_t pitch) {
    return (tc_images){.height = shape->dims[1],
                       .width = shape->dims[2],
                       .image_step = shape->dims[1] * shape->dims[2] * pitch,
                       .pixel_step = pitch};
}

static tc_plain_product plain_product_of(const tc_cudnn_problem *p) {
    const int64_t inputs = p->x.dims[3] / p->groups, outputs = p->y.dims[3] / p->groups;
    const int64_t taps = p->window.kernel[0] * p->window.kernel[1];
    return (tc_plain_product){.type = p->type,
                              .output_type = p->type == TERCEL_INT8 ? p->integer_output : p->type,
                              .transposed = p->transposed,
                              .images = p->x.dims[0],
                              .groups = p->groups,
                              .group_inputs = inputs,
                              .group_outputs = outputs,
                              .window = p->window,
                              .x = images_of(&p->x, p->x.dims[3]),
                              .y = images_of(&p->y, p->y_pitch),
                              .residual = images_of(&p->y, p->y.dims[3]),
                              .w_step = {.group = inputs * taps * outputs,
                                         .output = p->transposed ? 1 : taps * inputs,
                                         .tap = p->transposed ? outputs : inputs,
                                         .input = p->transposed ? taps * outputs : 1},
                              .fusion = p->fusion};
}

/* Runs under the cache's lock, which thereby guards the device's `planner` handle. That no engine
 * will do is cached too, as a NULL item. */
static tc_status build_plan(void *argument, tc_cached *cached) {
    search_state *s = argument;
    if (s->search.may_compile)
        TC_TRY(tc_cudnn_find_kernel_cache(s->device, &cached->pool, s->problem, &s->kernel_cache));
    TC_NEW(s->plan, &cached->pool, 1);
    tc_cudnn_plan *plan = s->plan;
    *plan = (tc_cudnn_plan){.descriptors.allocator = cached->pool.allocator,
                            .product = plain_product_of(s->problem),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    TC_TRY(tc_cuda_defer(&cached->pool, s->device, destroy_plan, plan));
    TC_TRY(find_engine(s));
    if (plan->plan)
        cached->item = plan;
    else
        tc_pool_free(&plan->descriptors);
    return TERCEL_OK;
}

static tc_status find_cached(tc_cuda_device *device, tc_pool *holder,
                             const tc_cudnn_problem *problem, tc_cudnn_search search,
                             tc_cudnn_plan **plan) {
    search_state s = {.device = device, .problem = problem, .search = search};
    tc_digest_add_text(&s.key, "cudnn plan");
    tc_cudnn_digest_form(&s.key, problem);
    tc_digest_add(&s.key, problem->x.dims, 4 * sizeof(int64_t));
    tc_digest_add(&s.key, problem->y.dims, 4 * sizeof(int64_t));
    tc_digest_add(&s.key, &problem->window, sizeof problem->window);
    TC_DIGEST_INTEGERS(&s.key, problem->y_pitch, problem->groups, may_use_tensor_cores(&s),
                       search.needs_tensor_cores, search.may_compile, search.skip);
    void *item = NULL;
    TC_TRY(tc_cache_get(device->base.cache, holder, s.key, build_plan, &s, &item));
    *plan = item;
    return TERCEL_OK;
}

tc_status tc_cudnn_find_plan(tc_cuda_device *device, tc_pool *holder,
                             const tc_cudnn_problem *problem, tc_cudnn_search search,
                             tc_cudnn_plan **plan) {
    TC_TRY(find_cached(device, holder, problem, search, plan));
    while (*plan && (*plan)->refused) {
        search.skip = (*plan)->rank + 1;
        TC_TRY(find_cached(device, holder, problem, search, plan));
    }
    return TERCEL_OK;
}

size_t tc_cudnn_workspace(const tc_cudnn_plan *plan) {
    return plan->workspace_bytes;
}

bool tc_cudnn_uses_tensor_cores(const tc_cudnn_plan *plan) {
    return plan->tensor_cores;
}
