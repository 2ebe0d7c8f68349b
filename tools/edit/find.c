/* What the edits share: finding what users name, reading attributes, and passing names on. */
#include "engine/graph/names.h"
#include "parser/notes.h"
#include "tools/edit/edit.h"

#include <string.h>

typedef struct search {
    tc_suggestions nearest;
    tc_value *exact;
} search;

static void consider(search *s, tc_value *const *values, size_t count) {
    for (size_t i = 0; i < count && !s->exact; i++) {
        if (!values[i] || !*values[i]->name) continue;
        if (strcmp(values[i]->name, s->nearest.wanted) == 0) s->exact = values[i];
        tc_suggest(&s->nearest, values[i]->name);
    }
}

tc_status tc_find_value(const tc_graph *graph, const char *name, tc_value **value) {
    search s = {{name}};
    consider(&s, graph->inputs.items, graph->inputs.count);
    consider(&s, graph->sink->inputs, graph->sink->input_count);
    TC_FOR_NODES (node, graph) {
        consider(&s, node->inputs, node->input_count);
        consider(&s, node->outputs, node->output_count);
    }
    *value = s.exact;
    return s.exact ? TERCEL_OK : tc_no_such_name(&s.nearest, "tensor");
}

tc_status tc_find_input(const tc_graph *graph, const char *name, size_t *index) {
    *index = 0;
    if (graph->inputs.count == 0) return TC_BAD_EDIT("the model has no inputs");
    for (; *index < graph->inputs.count; ++*index)
        if (!name || strcmp(graph->inputs.items[*index]->name, name) == 0) return TERCEL_OK;
    tc_message_set("the model has no input '%s'; its inputs are", name);
    for (size_t i = 0; i < graph->inputs.count; i++)
        tc_message_append("%s '%s'", i ? "," : "", graph->inputs.items[i]->name);
    return TERCEL_ERROR_ARGUMENT;
}

double tc_written_number(const tc_node *node, const char *name, double fallback) {
    const tc_attribute *a = tc_node_attribute(node, name);
    if (!a || a->count != 1) return fallback;
    return a->ints ? (double)a->ints[0] : a->floats ? a->floats[0] : fallback;
}

bool tc_written_word_is(const tc_node *node, const char *name, const char *word) {
    const tc_attribute *a = tc_node_attribute(node, name);
    return a && a->strings && a->count == 1 && strcmp(a->strings[0].data, word) == 0;
}

void tc_take_identity(tc_value *value, const tc_value *old) {
    if (*old->name) value->name = old->name;
    value->declared = old->declared;
    if (old->notes) value->notes = old->notes;
}

tc_status tc_take_comments(tc_pool *pool, tc_value *value, const tc_value *old) {
    if (!old || !old->notes) return TERCEL_OK;
    const tc_notes notes = {.comment = old->notes->comment,
                            .constant_comment = old->notes->constant_comment};
    TC_TRY_MEMORY(value->notes = tc_pool_copy(pool, &notes, 1, sizeof notes));
    return TERCEL_OK;
}
