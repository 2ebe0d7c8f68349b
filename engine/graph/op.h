/* What an operator is: how its attributes are read, its shape rule, its reference kernel, and how
 * it expands to the primitives that the tuned backends run.
 *
 * Each is a line in operators.def, which gives its traits, and a TC_OPERATOR() in its family's
 * file. Messages need not name the node: the caller adds that. */
#pragma once

#include "engine/graph/graph.h"

typedef struct tc_builder tc_builder;
typedef struct tc_parse tc_parse;
struct tc_device;
struct tc_lowering;

/* One application of an operator to tensors, all dense and on the host. */
typedef struct tc_call {
    const tc_op *op;
    const void *params;
    const tc_tensor *const *inputs; /* NULL where omitted; see tc_input() */
    tc_tensor *const *outputs;      /* never NULL, though the last ones may be left off */
    size_t input_count, output_count;
    const tc_settings *settings;
    tc_pool *scratch; /* lasts until the call returns */
    tc_pool *payload; /* lasts as long as the outputs: for text and the members of containers */
    /* What the caller provides, for tc_allocate_output() and for subgraph.h. */
    tc_status (*allocate)(const struct tc_call *call, size_t output);
    const struct tc_subgraph_runner *subgraphs;
    void *caller;
} tc_call;

/* One application to the values of a shaped graph. */
typedef struct tc_site {
    const tc_op *op;
    const void *params;
    tc_value *const *inputs; /* NULL where omitted; see tc_site_input() */
    tc_value **outputs;      /* for `expand` to fill in */
    size_t input_count, output_count;
} tc_site;

#define TC_BIT(index) (1U << (index))
#define TC_MANY SIZE_MAX

typedef struct tc_arity {
    size_t least, most;
} tc_arity;

struct tc_op {
    /* TC_OPERATOR() fills in these five. */
    tc_op_id id;
    tc_domain domain;
    const char *name; /* "Conv" in ONNX's own domain, otherwise "domain.Type" */
    unsigned traits;  /* of TC_OP_DYNAMIC and its kin */
    tc_sensitivity sensitivity;

    int64_t since; /* the first opset that has it */
    /* After `parse`. The first `least` inputs are never NULL. */
    tc_arity inputs, outputs;
    /* TC_BITs of the inputs whose data `infer` or `expand` reads. The planner makes them known,
     * by folding or by starting a new segment. Other inputs have data only if they are constant. */
    unsigned shape_inputs;
    size_t params_size;
    /* For operators that share functions: tells them apart through `op->variant`. */
    const void *variant;

    /* Optional. Maps the node's opset to the operator's one form; `params` starts as zeros. */
    tc_status (*parse)(tc_parse *parse, void *params);
    /* Checks all that `run` relies on, and sets each output's type and shape. */
    tc_status (*infer)(const tc_call *call);
    /* The reference kernel: plain, with wide accumulators. It writes every element of every output,
     * and is not called when all of them are empty. */
    tc_status (*run)(const tc_call *call);
    /* Optional. Rewrites the node as other operators, ideally those of primitives.h.
     * With `run`: for the tuned backends only, after `infer` has passed and with a non-empty
     * output. Leaving outputs[0] NULL declines, say for a rare type, and `run` is used.
     * Without `run`: for every backend, and `infer` is optional. */
    tc_status (*expand)(tc_builder *b, const tc_site *site);
    /* Optional: multiplications and additions, for profiles. */
    double (*flops)(const tc_call *call);
    /* For a plugin: writes the node in ONNX's standard operators, for `tercel edit --lower`. */
    tc_status (*lower)(tc_builder *b, struct tc_lowering *lowering);
    int64_t lowered_opset; /* the least that `lower` needs, if that is above 11 */
    /* For a user's operator, which brings its own kernels: the device's, or NULL. */
    const struct tc_kernel *(*find_kernel)(const struct tc_device *device, const tc_node *node);
};

/* TC_OPERATOR(ONNX, Det, .since = 11, .inputs = {1, 1}, .outputs = {1, 1}, .infer = ...); */
#define TC_OPERATOR(group, type, ...)                                                              \
    extern const tc_op tc_op_##group##_##type;                                                     \
    const tc_op tc_op_##group##_##type = {.id = TC_##group##_##type,                               \
                                          .domain = TC_DOMAIN_##group,                             \
                                          .name = TC_PREFIX_##group #type,                         \
                                          .traits = TC_TRAITS_OF_##group##_##type,                 \
                                          .sensitivity =                                           \
                                              (tc_sensitivity)TC_SENSITIVITY_OF_##group##_##type,  \
                                          __VA_ARGS__}

/* Whether it is one of TensorRT's or MMDeploy's. `op` may be NULL. */
static inline bool tc_is_plugin(const tc_op *op) {
    return op && (op->domain == TC_DOMAIN_TRT || op->domain == TC_DOMAIN_MM);
}

/* Its name without the domain. */
const char *tc_op_type(const tc_op *op);

static inline const tc_tensor *tc_input(const tc_call *call, size_t index) {
    return index < call->input_count ? call->inputs[index] : NULL;
}

static inline tc_tensor *tc_output(const tc_call *call, size_t index) {
    return index < call->output_count ? call->outputs[index] : NULL;
}

static inline tc_value *tc_site_input(const tc_site *site, size_t index) {
    return index < site->input_count ? site->inputs[index] : NULL;
}

/* Does nothing for an output that the node leaves off. */
static inline void tc_set_output(const tc_call *call, size_t index, tercel_type type,
                                 tc_shape shape) {
    if (index >= call->output_count) return;
    call->outputs[index]->type = type;
    call->outputs[index]->shape = shape;
}

/* For TC_OP_DYNAMIC: checks the size that was set, and gives the output uninitialised data. */
tc_status tc_allocate_output(const tc_call *call, size_t index);

/* Checks for shape rules. `what` is the input's name in the specification. NULL passes. */
tc_status tc_expect_type(const tc_tensor *tensor, const char *what, unsigned classes);
tc_status tc_expect_same_type(const tc_tensor *tensor, const char *what, tercel_type type);
tc_status tc_expect_rank(const tc_tensor *tensor, const char *what, int least, int most);
tc_status tc_expect_shape(const tc_tensor *tensor, const char *what, tc_shape shape);
/* One element of TC_SCALARS, whatever the rank. */
tc_status tc_expect_scalar(const tc_tensor *tensor, const char *what);

/* Reads a list of at most TC_MAX_RANK integers, such as axes or sizes. NULL gives none. */
tc_status tc_read_integers(const tc_tensor *tensor, const char *what, tc_shape *list);

/* A shape rule: output 0 is like input 0. */
tc_status tc_infer_like_input(const tc_call *call);
/* A `flops` for matrix products whose depth is the last axis of input 0. */
double tc_matmul_flops(const tc_call *call);
