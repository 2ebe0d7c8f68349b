/* Independent steps side by side in a CUDA graph. The simulated GPU runs a graph's nodes in any
 * order that its edges allow, and measures its longest chain. Tuning is off, so that no fusion
 * changes the steps. */
#include "engine/api/handles.h"
#include "engine/plan/strands.h"
#include "tests/cuda/caller.h"

#include <dlfcn.h>
#include <string.h>
#include <tercel/plugin.h>

TestSuite(branches, .init = gpu_require_simulated);

static gpu_session open_with(test_graph *g, const char *disabled) {
    g->options.disable = disabled;
    return gpu_open(g, "cuda", NULL);
}

static tc_plan *plan_of(const gpu_session *s) {
    return s->context->frame.stages[0].plans;
}

static void set_order(sim_order order) {
    __typeof__(sim_set_order) *set;
    *(void **)&set = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "sim_set_order");
    set(order);
}

/* On a new input, so that what the last run left in the arena is wrong. */
static const char *run_and_compare(const gpu_session *s) {
    test_graph *g = s->g;
    const tc_tensor *input = &g->inputs.items[0]->tensor;
    for (int64_t i = 0; i < tc_count(input); i++)
        ((float *)input->data)[i] = (float)test_pick_real(g, -1, 1);
    OK(gpu_run(s));
    const test_result expected = test_run_reference(g);
    const char *wrong = NULL;
    for (size_t i = 0; !wrong && i < expected.output_count; i++) {
        tc_tensor actual = expected.outputs[i];
        actual.data = (void *)tercel_context_output(s->context, i)->data;
        wrong = test_difference(g, &actual, &expected.outputs[i], g->tolerance);
    }
    return wrong;
}

typedef struct graph_shape {
    int64_t kernels, chain, edges;
    size_t arena_bytes;
} graph_shape;

/* The first run records the graph, and the others launch it. */
static graph_shape check_in_every_order(test_graph *g, const char *disabled) {
    const sim_order orders[] = {SIM_FORWARD, SIM_REVERSE, SIM_SHUFFLED};
    gpu_session s = open_with(g, disabled);
    for (size_t i = 0; i < TC_COUNT(orders); i++) {
        set_order(orders[i]);
        const char *wrong = run_and_compare(&s);
        cr_assert(!wrong, "in order %zu: %s\n%s", i, wrong, test_describe(g));
    }
    OK(tc_check_strands(plan_of(&s)));
    const tercel_plan_info *plan;
    OK(tercel_context_plan(s.context, &plan));
    cr_assert_eq(plan->direct_steps, 0);
    const graph_shape shape = {.kernels = (int64_t)plan->launches,
                               .chain = gpu_counters().longest_chain,
                               .edges = gpu_counters().graph_edges,
                               .arena_bytes = plan->arena_bytes};
    gpu_close(&s);
    return shape;
}

#define EXPECT_SHAPE(shape, kernel_count, chain_length)                                            \
    cr_assert((shape).kernels == (kernel_count) && (shape).chain == (chain_length),                \
              "%d kernels, with a chain of %d", (int)(shape).kernels, (int)(shape).chain)

enum { ROWS = 8, WIDTH = 8, TENSOR_BYTES = ROWS * WIDTH * sizeof(float) };

/* One launch each. Their weights differ, so none is merged with another. */
static test_value *layers(test_graph *g, test_value *x, int count) {
    for (int i = 0; i < count; i++)
        x = TEST_OP(g, "MatMul", x,
                    test_constant(g, TERCEL_FLOAT32, TC_SHAPE(WIDTH, WIDTH), -0.6, 0.6));
    return x;
}

static test_value *concat(test_graph *g, int64_t axis, test_value *a, test_value *b) {
    return TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", axis)), a, b);
}

/* Four layers, two branches of three, and one that joins them. */
static void diamond(test_graph *g) {
    test_value *stem = layers(g, GPU_INPUT(g, ROWS, WIDTH), 4);
    test_value *left = layers(g, stem, 3);
    TEST_OP(g, "MatMul", left, layers(g, stem, 3));
}

Test(branches, take_memory_of_their_own) {
    TEST_CASE(g) {
        diamond(g);
        const graph_shape chain = check_in_every_order(g, "tuning,branches");
        const graph_shape branched = check_in_every_order(g, "tuning");
        EXPECT_SHAPE(chain, 11, 11);
        EXPECT_SHAPE(branched, 11, 8);
        cr_assert_eq(branched.edges, 11);
        cr_assert_eq(chain.arena_bytes, 3 * TENSOR_BYTES);
        cr_assert_gt(branched.arena_bytes, chain.arena_bytes);
    }
}

Test(branches, have_no_edge_that_others_imply) {
    TEST_CASE(g) {
        test_value *early = layers(g, GPU_INPUT(g, ROWS, WIDTH), 1);
        TEST_OP(g, "MatMul", layers(g, early, 3), early);
        const graph_shape shape = check_in_every_order(g, "tuning");
        EXPECT_SHAPE(shape, 5, 5);
        cr_assert_eq(shape.edges, 4);
    }
}

/* The second part reads the first where it lies, while the third is written beside them. The input
 * is the fourth, and is copied in meanwhile. */
Test(branches, share_the_output_of_a_concat) {
    TEST_CASES(g, 2) {
        test_value *x = GPU_INPUT(g, ROWS, WIDTH), *first = layers(g, x, 1);
        test_value *second = layers(g, first, 1), *third = layers(g, x, 2);
        TEST_OP(g, "Softmax",
                TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", test_case)), first, second,
                             third, x));
        const graph_shape shape = check_in_every_order(g, "tuning");
        EXPECT_SHAPE(shape, 6, 3);
    }
}

/* More branches than there are lanes, and than memory can be spared for. */
Test(branches, at_most_double_the_arena) {
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, ROWS, WIDTH);
        for (int i = 0; i < 24; i++) layers(g, x, 3);
        const graph_shape chain = check_in_every_order(g, "tuning,branches");
        const graph_shape branched = check_in_every_order(g, "tuning");
        cr_assert_leq(branched.arena_bytes, 2 * chain.arena_bytes);
        cr_assert_leq(branched.chain, chain.chain / 2, "a chain of %d", (int)branched.chain);
    }
}

Test(branches, beyond_the_lanes_wait_their_turn) {
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, ROWS, WIDTH);
        for (int i = 0; i < 3 * TC_MOST_BRANCHES; i++) layers(g, x, 1);
        const graph_shape shape = check_in_every_order(g, "tuning");
        EXPECT_SHAPE(shape, 3 * TC_MOST_BRANCHES, 3);
    }
}

static test_value *slice(test_graph *g, test_value *x, int64_t axis, int64_t start) {
    return TEST_OP(g, "Slice", x, TEST_INTEGERS(g, start), TEST_INTEGERS(g, start + WIDTH),
                   TEST_INTEGERS(g, axis));
}

/* Det has no kernel on the GPU, so it divides the plan into several CUDA graphs. */
static test_value *random_node(test_graph *g, test_value *a, test_value *b) {
    const int64_t axis = test_pick(g, 0, 1);
    switch (test_pick(g, 0, 11)) {
    case 0: return TEST_OP(g, "Mul", a, TEST_OP(g, "Det", TEST_OP(g, "Softmax", b)));
    case 1: return TEST_OP(g, "Transpose", a);
    case 2: return TEST_OP(g, "Tanh", TEST_OP(g, "MatMul", a, b));
    case 3: return TEST_OP(g, "Sub", a, b);
    case 4:
    case 5: return slice(g, concat(g, axis, a, b), axis, TEST_ONE_OF(g, 0, 3, 4, 8));
    case 6:
        return slice(g, TEST_OP(g, "Softmax", concat(g, axis, concat(g, axis, a, b), a)), axis, 4);
    default: return layers(g, a, 1);
    }
}

Test(branches, of_random_graphs_give_the_right_results) {
    enum { NODES = 30 };
    TEST_CASES(g, 25) {
        test_value *values[NODES] = {GPU_INPUT(g, ROWS, WIDTH)};
        for (int i = 1; i < NODES; i++) {
            test_value *recent = values[test_pick(g, TC_MAX(i - 4, 0), i - 1)];
            values[i] = random_node(g, recent, values[test_pick(g, 0, i - 1)]);
        }
        g->tolerance.absolute = 1e-5;
        check_in_every_order(g, "tuning");
    }
}

/* ---- Planted faults -------------------------------------------------------------------------- */

Test(branches, lack_no_edge_unnoticed) {
    TEST_CASES(g, 2) {
        test_value *x = GPU_INPUT(g, ROWS, WIDTH), *left = layers(g, x, 2);
        test_value *right = layers(g, x, 2);
        layers(g,
               test_case ? slice(g, concat(g, 1, left, right), 1, 4)
                         : TEST_OP(g, "MatMul", left, right),
               1);
        gpu_session s = open_with(g, "tuning");
        OK(gpu_run(&s));
        tc_plan *plan = plan_of(&s);
        const tc_step *group = &plan->steps.items[0];
        cr_assert_eq(group->strand_count, 3);
        tc_strand *join = &group->strands[2];
        cr_assert_eq(join->after_count, 2);
        join->after[0] = &group->strands[1];
        join->after_count = 1;
        cr_assert_eq(tc_check_strands(plan), TERCEL_ERROR_INTERNAL);
        cr_assert(strstr(tc_message_buffer(), "may run side by side"));

        tc_forget_recordings(plan);
        set_order(SIM_REVERSE);
        cr_assert_null(run_and_compare(&s), "this run records the graph");
        cr_assert_not_null(run_and_compare(&s));
        gpu_close(&s);
    }
}

Test(branches, reuse_no_memory_unnoticed) {
    TEST_CASE(g) {
        diamond(g);
        gpu_session s = open_with(g, "tuning");
        OK(gpu_run(&s));
        tc_plan *plan = plan_of(&s);
        OK(tc_check_strands(plan));
        tc_step *left = &plan->steps.items[5], *right = &plan->steps.items[8];
        right->launch.workspace = (char *)left->call.outputs[0]->data + TENSOR_BYTES - 1;
        right->workspace_bytes = 1;
        cr_assert_eq(tc_check_strands(plan), TERCEL_ERROR_INTERNAL);
        gpu_close(&s);
    }
}

/* ---- Users' operators ------------------------------------------------------------------------ */

static void *shared_memory;

static tercel_status infer_like_input(tercel_call *call) {
    tercel_result_like(call->outputs[0], call->inputs[0]);
    return TERCEL_OK;
}

static tercel_status copy_on_host(const tercel_call *call) {
    memcpy(call->outputs[0]->data, call->inputs[0]->data, TENSOR_BYTES);
    return TERCEL_OK;
}

static tercel_status copy_through_shared_memory(const tercel_call *call) {
    enum { DEVICE_TO_DEVICE = 3 };
    OK(rig.copy(shared_memory, call->inputs[0]->data, TENSOR_BYTES, DEVICE_TO_DEVICE,
                call->stream));
    OK(rig.copy(call->outputs[0]->data, shared_memory, TENSOR_BYTES, DEVICE_TO_DEVICE,
                call->stream));
    return TERCEL_OK;
}

/* Their copies are no kernels. So a chain of four layers leads from one branch into the other. */
Test(branches, keep_the_order_of_users_operators) {
    const tercel_operator_spec spec = {TERCEL_INIT(tercel_operator_spec),
                                       .domain = "com.example",
                                       .name = "Copy",
                                       .min_inputs = 1,
                                       .infer = infer_like_input,
                                       .run_cpu = copy_on_host,
                                       .run_cuda = copy_through_shared_memory};
    tercel_registry *registry;
    OK(tercel_registry_create(NULL, &registry));
    OK(tercel_registry_add(registry, &spec));
    OK(rig.allocate(&shared_memory, TENSOR_BYTES));
    TEST_CASE(g) {
        test_set_opset(g, "com.example", 1);
        g->options.registry = registry;
        test_value *x = GPU_INPUT(g, ROWS, WIDTH);
        layers(g, TEST_OP(g, "com.example.Copy", layers(g, x, 2)), 1);
        layers(g, TEST_OP(g, "com.example.Copy", layers(g, x, 1)), 2);
        const graph_shape shape = check_in_every_order(g, "tuning");
        EXPECT_SHAPE(shape, 8, 4);
    }
    OK(rig.release(shared_memory));
    tercel_registry_free(registry);
}
