/* Tercel: an ONNX inference engine made for object detectors.
 *
 * Load a model once, give each thread a context, then set inputs, run and read outputs:
 *
 *     tercel_status detect(const tercel_tensor *image, void (*use)(const tercel_tensor *boxes)) {
 *         tercel_model *model = NULL;
 *         tercel_context *context = NULL;
 *         tercel_status status = tercel_model_load("detector.onnx", NULL, &model);
 *         if (!status) status = tercel_context_create(model, NULL, &context);
 *         if (!status) status = tercel_context_set_input(context, "images", image);
 *         if (!status) status = tercel_context_run(context);
 *         if (!status) use(tercel_context_output(context, 0));
 *         tercel_context_free(context);
 *         tercel_model_free(model);
 *         return status;
 *     }
 *
 * Errors. The library never prints, exits or aborts. A function that can fail returns a status,
 * and tercel_last_error() says why. A failed call leaves its model and context usable.
 *
 * Threads. A model is immutable and may be shared. A context belongs to one thread at a time.
 * After a fork() at any moment, a model on the CPU works in the child; a GPU that the parent has
 * used is refused there.
 *
 * Freeing. Contexts, models, graphs and registries may be freed in any order: each keeps what it
 * needs of the others.
 *
 * Compatibility. Functions, enumerators and struct fields are only ever added. A struct that you
 * fill starts with its own size, which TERCEL_INIT sets; zero means "the default" in every other
 * field. A struct that the library fills is returned by pointer. Freeing NULL does nothing. */
#ifndef TERCEL_TERCEL_H
#define TERCEL_TERCEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TERCEL_VERSION "0.1.0"

#if defined(__GNUC__)
#define TERCEL_API __attribute__((visibility("default")))
#define TERCEL_CHECKED __attribute__((warn_unused_result))
#else
#define TERCEL_API
#define TERCEL_CHECKED
#endif

/* Starts the initializer of a struct that you fill:
 *     tercel_options options = {TERCEL_INIT(tercel_options), .threads = 2}; */
#define TERCEL_INIT(type) .struct_size = sizeof(type)

/* The version of the library that is running, which may be newer than TERCEL_VERSION. */
TERCEL_API const char *tercel_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum tercel_status {
    TERCEL_OK = 0,
    TERCEL_ERROR_ARGUMENT = 1,    /* a null pointer, an unknown name or a bad option */
    TERCEL_ERROR_IO = 2,          /* a file cannot be read or written */
    TERCEL_ERROR_INVALID = 3,     /* the model, or the data given to it, breaks ONNX's rules */
    TERCEL_ERROR_UNSUPPORTED = 4, /* valid, but Tercel cannot run it */
    TERCEL_ERROR_LIMIT = 5,       /* past one of tercel_limits, or a size that overflows */
    TERCEL_ERROR_MEMORY = 6,      /* out of host or device memory */
    TERCEL_ERROR_DEVICE = 7,      /* the device is missing or has failed */
    TERCEL_ERROR_CANCELLED = 8,   /* by a cancel flag, tercel_context_cancel() or a time limit */
    TERCEL_ERROR_INTERNAL = 9,    /* a fault in Tercel; please report it */
    TERCEL_ERROR_ACCURACY = 10    /* quantizing would change the results too much */
} tercel_status;

/* Why this thread's last failing call failed. Valid until its next call into the library. */
TERCEL_API const char *tercel_last_error(void);

/* ---- Tensors --------------------------------------------------------------------------------- */

/* Element types, numbered as in ONNX. Types narrower than a byte take a byte each, in its low
 * bits, and a bool is a byte that holds 0 or 1. */
typedef enum tercel_type {
    TERCEL_UNDEFINED = 0, /* as a tensor's type: an optional that holds nothing */
    TERCEL_FLOAT32 = 1,
    TERCEL_UINT8 = 2,
    TERCEL_INT8 = 3,
    TERCEL_UINT16 = 4,
    TERCEL_INT16 = 5,
    TERCEL_INT32 = 6,
    TERCEL_INT64 = 7,
    TERCEL_STRING = 8, /* elements are tercel_string */
    TERCEL_BOOL = 9,
    TERCEL_FLOAT16 = 10,
    TERCEL_FLOAT64 = 11,
    TERCEL_UINT32 = 12,
    TERCEL_UINT64 = 13,
    TERCEL_COMPLEX64 = 14,
    TERCEL_COMPLEX128 = 15,
    TERCEL_BFLOAT16 = 16,
    TERCEL_FLOAT8E4M3FN = 17,
    TERCEL_FLOAT8E4M3FNUZ = 18,
    TERCEL_FLOAT8E5M2 = 19,
    TERCEL_FLOAT8E5M2FNUZ = 20,
    TERCEL_UINT4 = 21,
    TERCEL_INT4 = 22,
    TERCEL_FLOAT4E2M1 = 23,
    TERCEL_FLOAT8E8M0 = 24,
    TERCEL_UINT2 = 25,
    TERCEL_INT2 = 26,
    TERCEL_FLOAT6E2M3 = 27,
    TERCEL_FLOAT6E3M2 = 28,
    /* Containers have rank 1, and their elements are `const tercel_tensor *`. */
    TERCEL_SEQUENCE = 256,
    TERCEL_MAP = 257 /* two elements: the keys, then the values */
} tercel_type;

/* A name such as "float32", and the bytes of one element (0 for an unknown type). */
TERCEL_API const char *tercel_type_name(tercel_type type);
TERCEL_API size_t tercel_type_size(tercel_type type);

/* Bytes, usually UTF-8, with no terminator. */
typedef struct tercel_string {
    const char *data;
    size_t size;
} tercel_string;

typedef enum tercel_memory { TERCEL_HOST = 0, TERCEL_DEVICE = 1 } tercel_memory;

/* A view of dense row-major data, aligned to its element type. It owns nothing. */
typedef struct tercel_tensor {
    size_t struct_size;
    tercel_type type;
    tercel_memory memory;
    size_t rank;
    const int64_t *shape;
    const void *data;
} tercel_tensor;

/* The product of the shape. */
TERCEL_API size_t tercel_tensor_count(const tercel_tensor *tensor);

/* Converts the elements of a numeric host tensor as ONNX's Cast does, into room for
 * tercel_tensor_count() elements of `type`. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_tensor_convert(const tercel_tensor *tensor,
                                                              tercel_type type, void *converted);

/* Reads a serialized ONNX TensorProto, the content of a .pb file. `name`, if not NULL, receives
 * the stored name. Both last until tercel_tensor_free(). */
TERCEL_API TERCEL_CHECKED tercel_status tercel_tensor_decode(const void *bytes, size_t size,
                                                             const tercel_tensor **tensor,
                                                             const char **name);
TERCEL_API void tercel_tensor_free(const tercel_tensor *decoded);

/* An input or output as the model declares it. For outputs that is a hint, not a promise. */
typedef struct tercel_port {
    const char *name;
    tercel_type type;
    tercel_type element_type; /* of the tensors inside a container; otherwise `type` */
    bool has_shape;           /* false when even the rank is unknown */
    size_t rank;
    const int64_t *shape;         /* -1 where the size is free */
    const char *const *dim_names; /* "batch", or "" where a dimension has no name */
    bool optional;                /* an ONNX optional: may be left unset, or come back empty */
    const char *producer;         /* outputs: the operator that computes it, or "" */
    size_t producer_output;       /* ... and which of that operator's outputs it is */
    const char *producer_name;    /* ... and the name of that node, or "" */
    tercel_type key_type;         /* of a map, or of the maps in a sequence; otherwise undefined */
} tercel_port;

/* ---- Options --------------------------------------------------------------------------------- */

typedef enum tercel_precision {
    /* Fast for a detector. Otherwise tf32 on a GPU, and fp32 on the CPU. */
    TERCEL_PRECISION_DEFAULT = 0,
    TERCEL_PRECISION_FP32 = 1,
    TERCEL_PRECISION_TF32 = 2, /* on the CPU, this and the next are fp32 */
    TERCEL_PRECISION_FP16 = 3, /* accumulation, box decoding, scores and NMS stay in float32 */
    /* On the CPU, dense layers multiply 16-bit integers, which are scaled so that they cannot
     * overflow. On a GPU, float16 that is watched: a run in which it overflows is repeated, and the
     * layers concerned are wider from then on. So every run waits for the GPU. */
    TERCEL_PRECISION_FAST = 4
} tercel_precision;

/* Host memory for a model and its contexts. Called from any thread that uses them. */
typedef struct tercel_allocator {
    size_t struct_size;
    void *(*allocate)(void *user, size_t bytes, size_t alignment); /* NULL on failure */
    void (*release)(void *user, void *memory);
    void *user;
} tercel_allocator;

typedef enum tercel_log_level { TERCEL_LOG_INFO = 0, TERCEL_LOG_WARNING = 1 } tercel_log_level;
typedef void (*tercel_log_fn)(void *user, tercel_log_level level, const char *message);

/* Cancels the work that watches it for as long as it is raised, so a cancel that comes just before
 * a run is not lost, and one that comes late harms no run that watches another flag. It is yours,
 * starts as all zeros, and changes only through tercel_cancel_flag_set(). */
typedef struct tercel_cancel_flag {
    int raised;
} tercel_cancel_flag;

/* Safe from any thread, and from a signal handler. */
TERCEL_API void tercel_cancel_flag_set(tercel_cancel_flag *flag, bool raised);

/* Bounds on what a model may ask for. Past one, the answer is TERCEL_ERROR_LIMIT. */
typedef struct tercel_limits {
    size_t struct_size;
    size_t nesting;      /* subgraphs and functions inside each other; default 32, at most 128 */
    size_t nodes;        /* after functions are inlined; default 2,000,000 */
    size_t tensor_bytes; /* one tensor; default 16 GiB */
    size_t folded_bytes; /* growth from one constant-folded node; default 64 MiB */
    size_t loop_trips;   /* one execution of a Loop; default 10,000,000 */
    size_t rank;         /* dimensions of one tensor; default 10, which is also the most */
    size_t image_pixels; /* one picture that ImageDecoder decodes; default 268,435,456 */
    /* All that a model and its contexts hold at once. By default only what the machine, or the
     * container, has left bounds them, and past that the answer is TERCEL_ERROR_MEMORY. */
    size_t host_bytes;
    size_t device_bytes;
} tercel_limits;

typedef struct tercel_options {
    size_t struct_size;
    /* "auto" (the default: a GPU if one is usable), "cuda", "cuda:N", "cpu", or "ref" for the slow,
     * plain path that checks the other two. */
    const char *device;
    tercel_precision precision;
    /* Refuse a model, rather than warn, when a node would have to leave the GPU. */
    bool strict_device;
    /* CPU threads for a run, the caller's included. The others belong to the model, and runs at the
     * same time share them. Default: the cores that affinity and quotas allow. */
    size_t threads;
    /* The widest instruction set to use: "portable", "avx2", "avx512" or "neon". Default: the best.
     */
    const char *instruction_set;
    /* The most input shapes for which each context keeps a plan; default 16. */
    size_t plan_cache_size;
    /* Optimizations to leave out, separated by commas: names of passes, "winograd", or "all". */
    const char *disable;
    /* The file that keeps timed choices of GPU kernels. Default: one in the user's cache folder. */
    const char *tuning_cache;
    /* Time every candidate, however long that takes, and not only the likeliest. */
    bool tune;
    /* Replace the thresholds of the NMS nodes that give the detections. Those that choose a
     * two-stage detector's proposals keep theirs. */
    const float *score_threshold;
    const float *iou_threshold;
    /* Candidates that each NMS plugin node considers; 5000 reproduces TensorRT. Default: all. */
    size_t nms_max_candidates;
    const tercel_limits *limits;
    const tercel_allocator *allocator;
    tercel_log_fn log;
    void *log_user;
    /* Nodes that compute in strict float32 whatever the precision: names, in which * and ? are
     * wildcards. */
    const char *const *float32_nodes;
    size_t float32_node_count;
    /* Operators of your own; see plugin.h. */
    const struct tercel_registry *registry;
    /* Map external data and stored zip entries instead of reading them. That saves memory for huge
     * tables, and you promise that nothing writes into those files while the model lives. */
    bool map_external_data;
    /* Watched by every run of the model, and by work on a graph that computes. It must last as long
     * as they do. */
    const tercel_cancel_flag *cancel;
    /* An input that has a default value is a constant, unless it is named here. Those named become
     * ordinary inputs, which follow the others. Other names are ignored, so list all that you will
     * feed. */
    const char *const *fed_defaults;
    size_t fed_default_count;
    /* Completes the outputs' ports by shape inference, where the file leaves a size or type out. */
    bool infer_outputs;
    /* Supplies external data from memory, in place of any file. Gives false for an unknown
     * location. The bytes must last until the load returns or, with `map_external_data`, until the
     * model goes.
     */
    bool (*find_external_data)(void *user, const char *location, tercel_string *bytes);
    void *external_data_user;
} tercel_options;

/* ---- Models ---------------------------------------------------------------------------------- */

typedef struct tercel_model tercel_model;

/* Loads an ONNX file. External data must lie in the file's folder, or in the store of a Hugging
 * Face cache that the file is in. `options` may be NULL, and is not needed after the call. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_model_load(const char *path,
                                                          const tercel_options *options,
                                                          tercel_model **model);

/* The same from memory, which is not needed after the call. External data can come only from
 * `find_external_data`. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_model_load_memory(const void *bytes, size_t size,
                                                                 const tercel_options *options,
                                                                 tercel_model **model);

TERCEL_API void tercel_model_free(tercel_model *model);

/* The inputs are those that a run needs. A port lasts as long as its model, and is NULL past the
 * end. */
TERCEL_API size_t tercel_model_input_count(const tercel_model *model);
TERCEL_API size_t tercel_model_output_count(const tercel_model *model);
TERCEL_API const tercel_port *tercel_model_input(const tercel_model *model, size_t index);
TERCEL_API const tercel_port *tercel_model_output(const tercel_model *model, size_t index);

/* The inputs that have a default value, whether or not `fed_defaults` names them. */
TERCEL_API const tercel_port *tercel_model_default(const tercel_model *model, size_t index);

/* What the file says of itself. A text that it lacks is "". */
typedef struct tercel_model_info {
    const char *producer_name, *domain, *description, *graph_name, *graph_description;
    int64_t version;
} tercel_model_info;

TERCEL_API const tercel_model_info *tercel_model_describe(const tercel_model *model);

/* The file's metadata under `key`, or NULL. */
TERCEL_API const char *tercel_model_metadata(const tercel_model *model, const char *key);
/* Its keys in turn; NULL past the end. */
TERCEL_API const char *tercel_model_metadata_key(const tercel_model *model, size_t index);

/* The files that the load read, in turn: the model's, then each file of external data. The paths
 * are absolute and free of links. NULL past the end, and for a model that came from memory. */
TERCEL_API const char *tercel_model_file(const tercel_model *model, size_t index);

/* Where a model runs, with every default resolved. */
typedef struct tercel_device_info {
    const char *name;        /* "cpu", "ref" or "cuda:0" */
    const char *description; /* the hardware, and the instruction set or library versions */
    tercel_precision precision;
    size_t threads;
    bool simulated; /* a stand-in for a GPU: its timings mean nothing */
} tercel_device_info;

TERCEL_API const tercel_device_info *tercel_model_device(const tercel_model *model);

/* Bytes of that kind of memory that the model and its contexts hold now, and the most that they
 * have held. Pinned memory counts as the host's. Mapped external data is not counted, nor what
 * cuDNN, cuBLAS and the image codecs take for themselves. Safe from any thread. */
TERCEL_API size_t tercel_model_memory(const tercel_model *model, tercel_memory memory);
TERCEL_API size_t tercel_model_peak_memory(const tercel_model *model, tercel_memory memory);

/* ---- Contexts -------------------------------------------------------------------------------- */

typedef struct tercel_context tercel_context;

typedef struct tercel_context_options {
    size_t struct_size;
    /* A cudaStream_t to run on. Default: a stream of the context's own, which waits for CUDA's
     * default stream when device memory is bound. */
    void *stream;
    /* Stop any run that takes longer than this. Default: no limit. */
    double time_limit_ms;
    /* Time every step, for tercel_context_step(). It slows runs, most of all on a GPU. */
    bool profile;
} tercel_context_options;

TERCEL_API TERCEL_CHECKED tercel_status tercel_context_create(const tercel_model *model,
                                                              const tercel_context_options *options,
                                                              tercel_context **context);
TERCEL_API void tercel_context_free(tercel_context *context);

/* The cudaStream_t that it runs on, which can be made to wait for whatever computes an input.
 * NULL unless the model is on a GPU. */
TERCEL_API void *tercel_context_stream(const tercel_context *context);

/* Binds an input for all later runs. The data is not copied: each run reads it where it lies.
 * That may be in an output of this context, which a run reads before it writes the next.
 * The type and the fixed dimensions must be those that the model declares. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_set_input(tercel_context *context,
                                                                 const char *name,
                                                                 const tercel_tensor *tensor);

/* Has later runs leave a numeric output in the caller's memory, which may be an input's too. A run
 * fails if `capacity` bytes are too few, or if two outputs would overlap. With `data` NULL the
 * output goes to the context's own memory of that kind; the default is its host memory. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_bind_output(tercel_context *context,
                                                                   const char *name,
                                                                   tercel_memory memory, void *data,
                                                                   size_t capacity);

/* The same, but an output that does not fit, or is not numeric, goes to the context's own memory
 * and the run succeeds: the output's `data` tells where it is. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_offer_output(tercel_context *context,
                                                                    const char *name,
                                                                    tercel_memory memory,
                                                                    void *data, size_t capacity);

/* Plans for the shapes of the bound inputs and packs the weights, without executing, so the
 * inputs' data may be NULL. Optional: it moves that cost out of the first run. Steps after a shape
 * that depends on data and has no bound are planned when a run reaches them. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_prepare(tercel_context *context);

/* Contexts share what they have planned, but only while one of them has the plan. This has the
 * model keep all that the context has planned so far, so that those shapes stay cheap for every
 * context, whatever others come between. The memory is held until the model goes. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_keep_plans(tercel_context *context);

/* Runs the model. It returns when the outputs are complete, except on a caller's stream with
 * every output in device memory: then it returns once the work is queued. Repeating a run with
 * the same shapes allocates nothing. While the stream is being captured, a run that repeats earlier
 * shapes with everything in device memory goes into the caller's graph; any other fails and adds
 * nothing. With TERCEL_PRECISION_FAST on a GPU, every run waits, and none can be captured. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_run(tercel_context *context);

/* Has later runs watch `flag`, or none if it is NULL. While it is raised, a run does not start or
 * stops after its current step. Only runs and prepares read it. */
TERCEL_API void tercel_context_set_cancel_flag(tercel_context *context,
                                               const tercel_cancel_flag *flag);

/* Makes the run in progress stop after its current step. The one call on a context that is safe
 * from another thread or a signal handler. With no run in progress it does nothing: a cancel flag
 * also reaches a run that is about to start. */
TERCEL_API void tercel_context_cancel(tercel_context *context);

/* Gives back the working memory at once, which a context otherwise does when its runs have become
 * smaller. Its plans, its bindings and the outputs of the last run stay. */
TERCEL_API void tercel_context_trim(tercel_context *context);

/* An output of the last run, valid until the next run or prepare. NULL past the end, and when
 * that run failed. */
TERCEL_API const tercel_tensor *tercel_context_output(const tercel_context *context, size_t index);

/* Waits for the runs that have only queued their work, and gives their status. A fault in their
 * data, such as an index out of range, fails no other run: it is kept for this call, and reported
 * once. To know which run met it, wait after each. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_wait(tercel_context *context);

/* The same status for the launches of your own CUDA graphs that hold captured runs of the context.
 * It does not wait: call it once those launches are complete. Safe from any thread. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_graph_status(tercel_context *context);

/* ---- Memory on the GPU, and pinned memory ---------------------------------------------------- */

/* Memory on a model's GPU, which counts as the model's. Freeing it waits for the work that is
 * queued on that GPU, on any stream. */
typedef struct tercel_buffer tercel_buffer;

TERCEL_API TERCEL_CHECKED tercel_status tercel_buffer_create(const tercel_model *model,
                                                             size_t bytes, tercel_buffer **buffer);
/* Pinned memory on the host instead. Inputs, outputs and frames that lie in pinned memory, from
 * here or from CUDA, go to and from the GPU with no copy on the host. Without a GPU it is ordinary.
 */
TERCEL_API TERCEL_CHECKED tercel_status tercel_buffer_create_pinned(const tercel_model *model,
                                                                    size_t bytes,
                                                                    tercel_buffer **buffer);
TERCEL_API void tercel_buffer_free(tercel_buffer *buffer);
TERCEL_API void *tercel_buffer_data(const tercel_buffer *buffer);

/* Queues a copy of an output that the last run left in device memory; tercel_context_wait()
 * completes it. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_copy_output(tercel_context *context,
                                                                   size_t index,
                                                                   tercel_buffer *buffer);

/* ---- Plans and profiles ---------------------------------------------------------------------- */

typedef struct tercel_plan_info {
    size_t step_count;
    size_t arena_bytes;  /* for intermediate tensors and workspaces */
    size_t weight_bytes; /* packed or uploaded, shared by all contexts of the model */
    size_t segments;     /* stretches of the graph whose shapes are known or bounded beforehand */
    size_t host_syncs;   /* waits for the device inside one run, the final one aside */
    /* Counted over the last run, on a GPU: */
    size_t graph_launches;
    size_t direct_steps; /* steps launched one by one instead */
    /* Between the host and a GPU, weights aside. Before a run, of the segments that are planned. */
    size_t upload_bytes, download_bytes;
    /* Of the planned segments, on a GPU. A library's call counts as one launch. The bytes are those
     * of every step's inputs, weights and outputs, as if no cache held any. */
    size_t launches, device_bytes;
} tercel_plan_info;

typedef struct tercel_step_info {
    const char *name; /* of the node it came from */
    const char *op;
    const char *kernel;
    const char *device; /* "cpu", "cuda" or "ref" */
    const char *output; /* type and shape of its first output, as stored */
    double flops;       /* 0 where arithmetic is not the cost */
    /* With profiling, for the last run: */
    double start_ms;
    double duration_ms;
} tercel_step_info;

/* Describes the last prepare or run. The description and its steps last until the next call of
 * this function on the context. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_context_plan(tercel_context *context,
                                                            const tercel_plan_info **plan);
TERCEL_API const tercel_step_info *tercel_context_step(const tercel_context *context, size_t index);

/* ---- Files as written ------------------------------------------------------------------------ */

/* An ONNX file that is read but not made ready to run, so that one which Tercel cannot run can
 * still be looked at. Of `options`, only the limits, the allocator, the registry and those on
 * external data matter. */
typedef struct tercel_graph tercel_graph;

typedef struct tercel_operator_use {
    const char *domain; /* "" for ONNX's own */
    const char *name;
    int64_t opset;
    size_t count; /* of nodes, in subgraphs and functions too */
    bool supported;
} tercel_operator_use;

typedef struct tercel_graph_info {
    const char *producer;
    int64_t ir_version;
    int64_t opset; /* of ONNX's own domain */
    size_t node_count;
    size_t weight_bytes;
    size_t input_count;
    size_t output_count;
    size_t operator_count;
    const tercel_port *const *inputs;
    const tercel_port *const *outputs;
    const tercel_operator_use *const *operators; /* the most used first */
} tercel_graph_info;

TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_load(const char *path,
                                                          const tercel_options *options,
                                                          tercel_graph **graph);
TERCEL_API void tercel_graph_free(tercel_graph *graph);

/* As tercel_model_file(). */
TERCEL_API const char *tercel_graph_file(const tercel_graph *graph, size_t index);

/* As tercel_model_metadata(). */
TERCEL_API const char *tercel_graph_metadata(const tercel_graph *graph, const char *key);

/* Makes a model of the graph as it is now. The two share their weights. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_model_from_graph(const tercel_graph *graph,
                                                                const tercel_options *options,
                                                                tercel_model **model);

/* The description lasts as long as the graph. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_describe(tercel_graph *graph,
                                                              const tercel_graph_info **info);

/* Writes the graph as ONNX, with functions inlined. `path` is replaced only by a complete file.
 * Past ONNX's 2 GiB, the weights go into a second file, named like `path` with ".data" added.
 * The external data of the file that was loaded is replaced only along with that file. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_save(tercel_graph *graph, const char *path);

/* The functions below edit the graph; one that fails leaves it as it was. Where a name of an input
 * is NULL, it means the first. */

/* Computes what depends only on constants and fixed shapes, and drops what does nothing. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_fold(tercel_graph *graph);

/* A tensor of the main graph. A type or shape that is left out is inferred. */
typedef struct tercel_tensor_spec {
    size_t struct_size;
    const char *name;
    tercel_type type;
    bool has_shape;
    size_t rank;
    const int64_t *shape; /* -1 where the size is free */
} tercel_tensor_spec;

/* Each changes the inputs' sizes, and with them those that Reshape and Resize nodes hard-code. The
 * batch is axis 0 of the first input, and of each other input that agrees with it. A model with
 * a constant that was made for the old size, such as an anchor grid, is refused. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_set_batch(tercel_graph *graph, int64_t batch);
TERCEL_API TERCEL_CHECKED tercel_status
tercel_graph_set_shapes(tercel_graph *graph, const tercel_tensor_spec *const *inputs, size_t count);

/* Lets the model take a batch of any size, under the name "batch". The result is run on the CPU,
 * and refused unless a batch of different items gives what the original gives for each. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_make_batch_free(tercel_graph *graph);

/* Keeps only what lies between `inputs` and `outputs`. Inputs of the file that are still needed
 * stay, and with no `outputs` so do the file's. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_cut(tercel_graph *graph,
                                                         const tercel_tensor_spec *const *inputs,
                                                         size_t input_count,
                                                         const tercel_tensor_spec *const *outputs,
                                                         size_t output_count);

TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_add_outputs(
    tercel_graph *graph, const tercel_tensor_spec *const *outputs, size_t count);

typedef enum tercel_layout {
    TERCEL_LAYOUT_UNCHANGED = 0,
    TERCEL_LAYOUT_NCHW = 1,
    TERCEL_LAYOUT_NHWC = 2
} tercel_layout;

/* A new form for an input x. What read it before now gets (x - mean) * scale, in the old form. */
typedef struct tercel_input_form {
    size_t struct_size;
    const char *name;
    tercel_layout layout;
    tercel_type type;
    const double *mean, *scale; /* one number, or one for each channel */
    size_t mean_count, scale_count;
} tercel_input_form;

TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_convert_input(tercel_graph *graph,
                                                                   const tercel_input_form *form);

typedef struct tercel_nms_spec {
    size_t struct_size;
    const char *boxes, *scores;      /* [B,N,4] or [B,N,C,4], and [B,N,C] */
    const char *anchors;             /* optional: [1,N,4] or [B,N,4] */
    const float *score_threshold;    /* default 0.25 */
    const float *iou_threshold;      /* default 0.45 */
    size_t max_boxes;                /* default 100 */
    const int32_t *background_class; /* default: none */
    bool centres;                    /* boxes and anchors are a centre and a size */
    bool sigmoid;                    /* the scores are logits */
    bool class_agnostic;
} tercel_nms_spec;

/* Appends EfficientNMS_TRT, whose outputs replace the graph's: num_detections, detection_boxes,
 * detection_scores and detection_classes. Its inputs may also be [B,4,N] and [B,C,N], and columns
 * of a tensor, as in "output0[0:4]"; docs/editing.md has the rules. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_append_nms(tercel_graph *graph,
                                                                const tercel_nms_spec *spec);

/* Of the NMS node so named or, if `node` is NULL, of those that tercel_options would change. A NULL
 * threshold stays as it is. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_set_thresholds(tercel_graph *graph,
                                                                    const char *node,
                                                                    const float *score,
                                                                    const float *iou);

/* Rewrites the plugin nodes of TensorRT and MMDeploy as standard operators, or names one that has
 * no such form. It raises the opset to 16 if one of them needs that. */
TERCEL_API TERCEL_CHECKED tercel_status tercel_graph_lower(tercel_graph *graph);

/* ---- Operators ------------------------------------------------------------------------------- */

/* Every operator that a file may use, in order of name: "Conv", or "ai.onnx.ml.Scaler" outside
 * ONNX's own domain. Past the end, the name is NULL and the opset 0. */
TERCEL_API const char *tercel_operator_name(size_t index);
TERCEL_API int64_t tercel_operator_first_opset(size_t index);

/* The best that a device does with an operator. A rare type or form may get only the reference. */
typedef enum tercel_support {
    TERCEL_SUPPORT_NONE = 0,      /* there is no such operator */
    TERCEL_SUPPORT_REFERENCE = 1, /* the plain kernel, on the host */
    TERCEL_SUPPORT_KERNEL = 2,    /* a tuned kernel of its own */
    TERCEL_SUPPORT_EXPANDED = 3,  /* rewritten as simpler operators */
    TERCEL_SUPPORT_PLANNED = 4    /* computed when planning, so nothing runs */
} tercel_support;

/* On the device that `model` runs on. */
TERCEL_API tercel_support tercel_operator_support(size_t index, const tercel_model *model);

#ifdef __cplusplus
}
#endif

#endif
