/* If and SequenceMap: subgraphs that carry nothing from one run to the next. */
#include "engine/graph/subgraph.h"
#include "engine/ops/control/trips.h"
#include "engine/ops/sequence/values.h"

#include <inttypes.h>

typedef struct if_params {
    const tc_graph *then_branch, *else_branch;
} if_params;

static tc_status parse_if(tc_parse *p, void *params) {
    if_params *branches = params;
    TC_TRY(tc_parse_subgraph(p, "then_branch", 0, p->node->output_count, &branches->then_branch));
    return tc_parse_subgraph(p, "else_branch", 0, p->node->output_count, &branches->else_branch);
}

static tc_status run_if(const tc_call *call) {
    const if_params *branches = call->params;
    bool condition;
    TC_TRY(tc_read_condition(call->inputs[0], &condition));
    const tc_graph *branch = condition ? branches->then_branch : branches->else_branch;
    tc_tensor *results;
    TC_NEW(results, call->scratch, tc_subgraph_output_count(branch));
    TC_TRY_IN(call->subgraphs->run(call, branch, NULL, results), "%s_branch",
              condition ? "then" : "else");
    /* Text and members can be shared: the branch runs again only when this node does. */
    for (size_t i = 0; i < call->output_count; i++) TC_TRY(tc_copy_to_output(call, i, &results[i]));
    return TERCEL_OK;
}

typedef struct map_params {
    const tc_graph *body;
} map_params;

static tc_status parse_map(tc_parse *p, void *params) {
    size_t given;
    TC_TRY(tc_count_given_inputs(p->node, 0, &given));
    return tc_parse_subgraph(p, "body", given, p->node->output_count,
                             &((map_params *)params)->body);
}

static tc_status map_member(const tc_call *call, int64_t at, tc_tensor *arguments,
                            tc_tensor *results) {
    for (size_t i = 0; i < call->input_count; i++) {
        const tc_tensor *input = call->inputs[i];
        arguments[i] = input->type == TERCEL_SEQUENCE ? *tc_members(input)[at] : *input;
    }
    TC_TRY(
        call->subgraphs->run(call, ((const map_params *)call->params)->body, arguments, results));
    for (size_t i = 0; i < call->output_count; i++) {
        TC_TRY(tc_expect_type(&results[i], "an output of the body", TC_ELEMENTS));
        TC_TRY(tc_clone_member(call->payload, &results[i], &tc_members(call->outputs[i])[at]));
    }
    return TERCEL_OK;
}

static tc_status run_map(const tc_call *call) {
    const map_params *map = call->params;
    TC_TRY(tc_expect_same_type(call->inputs[0], "input_sequence", TERCEL_SEQUENCE));
    const int64_t length = tc_count(call->inputs[0]);
    for (size_t i = 1; i < call->input_count; i++)
        TC_REQUIRE(call->inputs[i]->type != TERCEL_SEQUENCE || tc_count(call->inputs[i]) == length,
                   "input %zu has %" PRId64 " members, but the first has %" PRId64, i,
                   tc_count(call->inputs[i]), length);
    tc_tensor *arguments, *results;
    TC_NEW(arguments, call->scratch, call->input_count);
    TC_NEW(results, call->scratch, tc_subgraph_output_count(map->body));
    for (size_t i = 0; i < call->output_count; i++)
        TC_TRY(tc_make_output(call, i, TERCEL_SEQUENCE, TC_SHAPE(length)));
    for (int64_t at = 0; at < length; at++)
        TC_TRY_IN(map_member(call, at, arguments, results), "member %" PRId64, at);
    return TERCEL_OK;
}

/* clang-format off */
TC_OPERATOR(ONNX, If, .since = 1, .inputs = {1, 1}, .outputs = {1, TC_MANY}, .params_size = sizeof(if_params), .parse = parse_if, .run = run_if);
TC_OPERATOR(ONNX, SequenceMap, .since = 17, .inputs = {1, TC_MANY}, .outputs = {1, TC_MANY}, .params_size = sizeof(map_params), .parse = parse_map, .run = run_map);
/* clang-format on */
