/* Computes once what several nodes compute alike, such as the same transpose of one input. */
#include "engine/passes/passes.h"

#include <string.h>

enum { MOST_USES_COMPARED = 64 }; /* they are compared pair by pair */

static bool is_same_work(const tc_node *a, const tc_node *b) {
    return a != b && a->op == b->op && a->input_count == b->input_count && b->output_count == 1 &&
           memcmp(a->inputs, b->inputs, a->input_count * sizeof *a->inputs) == 0 &&
           memcmp(a->params, b->params, a->op->params_size) == 0;
}

static tc_node *find_twin(const tc_node *node, const tc_value *input) {
    TC_FOR_USES (use, input)
        if (is_same_work(node, use->node)) return use->node;
    return NULL;
}

/* Each node is met before its twins, since an earlier twin would have replaced it. */
TC_PASS(tc_merge_duplicates, graph, traits) {
    TC_FOR_NODES (node, graph) {
        const tc_value *input = tc_node_input(node, 0);
        if (!input || input->use_count > MOST_USES_COMPARED || node->output_count != 1 ||
            (node->op->traits & TC_OP_NO_FOLD))
            continue;
        for (tc_node *twin; (twin = find_twin(node, input));) {
            node->needs |= twin->needs;
            tc_value_replace(twin->outputs[0], node->outputs[0]);
            tc_node_remove(graph, twin);
        }
    }
    return TERCEL_OK;
}
