/* Edits of a graph as written. They keep its attributes and its opset, so that it can be saved;
 * what they need to know of types and shapes comes from shape inference (inference.h). */
#pragma once

#include "engine/graph/copy.h"
#include "parser/parser.h"

/* One edit in progress, on a copy that replaces the document only if all goes well. */
typedef struct tc_edit {
    tc_document document;
    tc_pool scratch;
} tc_edit;

typedef struct tc_specs {
    const tercel_tensor_spec *items;
    size_t count;
} tc_specs;

#define TC_BAD_EDIT(...) TC_FAIL(TERCEL_ERROR_ARGUMENT, __VA_ARGS__)

tc_status tc_begin_edit(const tercel_graph *graph, tc_edit *edit);
tc_status tc_finish_edit(tercel_graph *graph, tc_edit *edit, tc_status status);

/* Returns the status of `call`, which works on `edit`; the graph changes only if it succeeds. */
#define TC_RETURN_EDITED(graph, call)                                                              \
    do {                                                                                           \
        TC_REQUIRE_POINTER(graph);                                                                 \
        tc_edit edit;                                                                              \
        TC_TRY(tc_begin_edit((graph), &edit));                                                     \
        return tc_finish_edit((graph), &edit, (call));                                             \
    } while (0)

/* The public header describes these. */
tc_status tc_edit_fold(tc_edit *edit);
tc_status tc_edit_set_batch(tc_edit *edit, int64_t batch);
tc_status tc_edit_make_batch_free(tc_edit *edit);
tc_status tc_edit_set_shapes(tc_edit *edit, tc_specs inputs);
tc_status tc_edit_cut(tc_edit *edit, tc_specs inputs, tc_specs outputs);
tc_status tc_edit_add_outputs(tc_edit *edit, tc_specs outputs);
tc_status tc_edit_convert_input(tc_edit *edit, const tercel_input_form *form);
tc_status tc_edit_append_nms(tc_edit *edit, const tercel_nms_spec *spec);
tc_status tc_edit_set_thresholds(tc_edit *edit, const char *name, const float *score,
                                 const float *iou);
tc_status tc_edit_lower(tc_edit *edit);

/* Infers what the outputs' declarations lack and ONNX's checker wants: a type and a rank. */
tc_status tc_edit_complete_outputs(tc_edit *edit);

/* ---- nms_inputs.c ---- */

/* The boxes, the scores and any anchors, after new nodes that slice and transpose them if need be.
 */
tc_status tc_find_nms_inputs(tc_edit *edit, const tercel_nms_spec *spec, tc_value *inputs[3]);

/* opset.c: rewrites the nodes of an older file for opset 13 or 16. Messages say who needs that. */
enum { TC_RAISED_OPSET = 13 };
tc_status tc_raise_opset(tc_edit *edit, int64_t wanted, const char *needers);

/* ---- find.c ---- */

/* For a value that is to stand for `old`: takes its name, if any, its declaration and its notes. */
void tc_take_identity(tc_value *value, const tc_value *old);

/* For a constant derived from `old`, as int8 weights are: takes its doc strings and
 * metadata. */
tc_status tc_take_comments(tc_pool *pool, tc_value *value, const tc_value *old);

/* A failure suggests the nearest names, or lists the inputs. */
tc_status tc_find_value(const tc_graph *graph, const char *name, tc_value **value);
tc_status tc_find_input(const tc_graph *graph, const char *name, size_t *index);

/* A node's attribute of one number, or of one word. */
double tc_written_number(const tc_node *node, const char *name, double fallback);
bool tc_written_word_is(const tc_node *node, const char *name, const char *word);
