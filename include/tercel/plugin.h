/* Operators of your own. Describe each in a tercel_operator_spec, put those in a registry, and name
 * it in the options of a model:
 *
 *     tercel_status load_with(const tercel_operator_spec *spec, tercel_model **model) {
 *         tercel_registry *registry = NULL;
 *         tercel_status status = tercel_registry_create(NULL, &registry);
 *         if (!status) status = tercel_registry_add(registry, spec);
 *         const tercel_options options = {TERCEL_INIT(tercel_options), .registry = registry};
 *         if (!status) status = tercel_model_load("detector.onnx", &options, model);
 *         tercel_registry_free(registry);
 *         return status;
 *     }
 *
 * An operator's functions reach Tercel only through the tercel_call that they are given, so a
 * plugin library needs this header and links to nothing of Tercel's. Contexts on different threads
 * may call them at the same time. They must not throw. */
#ifndef TERCEL_PLUGIN_H
#define TERCEL_PLUGIN_H

#include <tercel/tercel.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { TERCEL_MAX_RANK = 10, TERCEL_MAX_OPERANDS = 32 };

/* ---- What an operator's functions are given -------------------------------------------------- */

/* An output. The shape rule sets its type, which must be numeric or bool, its rank and its shape.
 * A kernel finds those set, and writes every element of `data`. */
typedef struct tercel_result {
    tercel_type type;
    size_t rank;
    int64_t shape[TERCEL_MAX_RANK];
    void *data;
} tercel_result;

/* Does items [begin, end). `thread` is below tercel_call.threads. */
typedef void tercel_task(const void *argument, size_t thread, int64_t begin, int64_t end);

/* One node at one moment. It and its operands last until the function that got it returns. */
typedef struct tercel_call tercel_call;
struct tercel_call {
    size_t struct_size; /* the running library's, which may lack fields that later ones add */
    void *user;         /* tercel_operator_spec.user */
    int64_t opset;      /* of the operator's domain in the file */
    const void *params; /* as `configure` left them */
    size_t input_count, output_count;

    /* For the shape rule and the kernels. An omitted input is NULL, as are all from input_count up
     * to the operator's max_inputs. In the shape rule only `shape_inputs` are sure to have data. */
    const tercel_tensor *const *inputs;
    tercel_result *const *outputs;

    /* For the shape rule to set, if it wants to. */
    size_t cpu_workspace_bytes; /* for each thread */
    size_t cuda_workspace_bytes;
    bool cpu_only; /* the CUDA kernel does not take these types or shapes */

    /* For the kernels. The workspace is uninitialised. On the CPU, thread t has the part at
     * t * cpu_workspace_bytes, which is rounded up to a multiple of 64 by then. */
    void *workspace;
    size_t threads; /* CPU */
    void *stream;   /* CUDA: a cudaStream_t */

    /* Use the functions below in place of these. */
    tercel_status (*fail)(const tercel_call *call, tercel_status status, const char *format, ...)
#if defined(__GNUC__)
        __attribute__((format(printf, 3, 4)))
#endif
        ;
    const tercel_tensor *(*attribute)(const tercel_call *call, const char *name, tercel_type type,
                                      bool single);
    void (*parallel)(const tercel_call *call, int64_t count, double item_cost, tercel_task *task,
                     const void *argument);
};

/* `return TERCEL_FAIL(call, TERCEL_ERROR_INVALID, "x has rank %zu", rank);`
 * The caller of the library gets the status, and the message with the node's name before it. */
#define TERCEL_FAIL(call, status, ...) ((call)->fail((call), (status), __VA_ARGS__))

/* In `configure`: an attribute of any kind as a tensor that lasts as long as the model, or NULL if
 * the node has none. Lists have rank 1 and are int64, float32 or string. Any type but `type`,
 * unless that is TERCEL_UNDEFINED, gives NULL too, and fails the node once `configure` has
 * returned. */
static inline const tercel_tensor *tercel_attribute(const tercel_call *call, const char *name,
                                                    tercel_type type) {
    return call->attribute(call, name, type, false);
}

/* The same for a single value. Strings are terminated. */
static inline int64_t tercel_attribute_int(const tercel_call *call, const char *name,
                                           int64_t fallback) {
    const tercel_tensor *found = call->attribute(call, name, TERCEL_INT64, true);
    return found ? *(const int64_t *)found->data : fallback;
}

static inline float tercel_attribute_float(const tercel_call *call, const char *name,
                                           float fallback) {
    const tercel_tensor *found = call->attribute(call, name, TERCEL_FLOAT32, true);
    return found ? *(const float *)found->data : fallback;
}

static inline const char *tercel_attribute_string(const tercel_call *call, const char *name,
                                                  const char *fallback) {
    const tercel_tensor *found = call->attribute(call, name, TERCEL_STRING, true);
    return found ? ((const tercel_string *)found->data)->data : fallback;
}

/* tercel_tensor_count(), for a library that does not link to Tercel. */
static inline size_t tercel_elements(const tercel_tensor *tensor) {
    size_t count = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++) count *= (size_t)tensor->shape[axis];
    return count;
}

/* In the shape rule: gives an output the type and shape of an input. */
static inline void tercel_result_like(tercel_result *result, const tercel_tensor *input) {
    result->type = input->type;
    result->rank = input->rank;
    for (size_t axis = 0; axis < input->rank; axis++) result->shape[axis] = input->shape[axis];
}

/* In the CPU kernel: covers [0, count) with calls of `task` on the context's threads, and returns
 * when all have. `item_cost` is a rough count of cycles; cheap work stays on this thread. A task
 * must not use `call`. */
static inline void tercel_parallel(const tercel_call *call, int64_t count, double item_cost,
                                   tercel_task *task, const void *argument) {
    call->parallel(call, count, item_cost, task, argument);
}

/* ---- Operators ------------------------------------------------------------------------------- */

/* A node of it is never folded, fused or merged, and gets dense tensors of the types and layouts
 * that the file gives it, whatever the precision. It cannot have subgraphs. */
typedef struct tercel_operator_spec {
    size_t struct_size;
    const char *domain; /* default: "", which is ONNX's own */
    const char *name;   /* the node's op_type. It takes the place of a built-in operator's */
    /* The first min_inputs are never omitted. A maximum defaults to its minimum, and is at most
     * TERCEL_MAX_OPERANDS. A node has at least one output. */
    size_t min_inputs, max_inputs;
    size_t min_outputs, max_outputs;
    /* A bit for each input whose data the shape rule reads. Each new value makes a new plan. */
    uint32_t shape_inputs;
    size_t params_size;
    void *user;

    /* Optional. Reads the attributes at load, into params_size bytes that start as zeros. */
    tercel_status (*configure)(const tercel_call *call, void *params);
    /* The shape rule: checks all that the kernels rely on, and describes each output. It may be
     * called several times for one plan, and must give the same answer. */
    tercel_status (*infer)(tercel_call *call);
    /* For the devices "cpu" and "ref". Neither kernel is called when every output is empty. */
    tercel_status (*run_cpu)(const tercel_call *call);
    /* Optional; without it the node runs on the CPU between copies. All data is in device memory.
     * It only queues work on `stream`, and neither waits nor allocates: that work is captured in a
     * CUDA graph, which later runs replay without calling this again. */
    tercel_status (*run_cuda)(const tercel_call *call);
} tercel_operator_spec;

/* What a plugin library defines, and Tercel does not: its operators in turn, then NULL. */
TERCEL_API const tercel_operator_spec *tercel_plugin_operator(size_t index);

/* ---- Registries ------------------------------------------------------------------------------ */

/* Fill it first; then any number of threads may load models with it. */
typedef struct tercel_registry tercel_registry;

/* `allocator` may be NULL. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_registry_create(const tercel_allocator *allocator,
                                                               tercel_registry **registry);
TERCEL_API void tercel_registry_free(tercel_registry *registry);

/* Copies `spec` and its names. A second operator of the same domain and name is refused. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_registry_add(tercel_registry *registry,
                                                            const tercel_operator_spec *spec);

/* Adds every operator of the plugin library in the file `path`, or none. That runs the library's
 * code, so it must be trusted. It stays in memory until the process ends. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_registry_load(tercel_registry *registry,
                                                             const char *path);

#ifdef __cplusplus
}
#endif

#endif
