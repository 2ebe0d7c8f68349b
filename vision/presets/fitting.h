/* The steps from a preset's text to a tc_preset, in their order. */
#pragma once

#include "vision/presets/presets.h"
#include "vision/presets/settings.h"

typedef enum tc_port_side { TC_INPUTS, TC_OUTPUTS } tc_port_side;

/* One preset as it is being fitted to one model. */
typedef struct tc_fitting {
    tc_arena *arena;
    tercel_graph *graph;
    const tercel_graph_info *model;
    size_t named_classes; /* by the model's metadata, or 0 */

    tc_setting settings[TC_KEY_TOTAL];
    int layers;

    tc_preset preset;
    size_t class_count;
} tc_fitting;

/* ---- built_in.c ---- */

/* The text of a built-in preset, or NULL. `name` becomes its own spelling. */
const char *tc_built_in_preset(const char **name);
const char *tc_list_built_in_presets(tc_arena *arena);

/* ---- layers.c ---- */

/* Applies the text's base, its keys, and those of its variants that suit the model. */
tercel_status tc_read_preset(tc_fitting *f, const char *text, bool built_in);

/* ---- conditions.c ---- */

/* In rising order of weight. */
typedef enum tc_evidence { TC_NO_MATCH, TC_BY_SIGNATURE, TC_BY_METADATA } tc_evidence;

/* `node` is a mapping of conditions that must all hold, or a list of such alternatives. */
tercel_status tc_test_conditions(const tc_fitting *f, const tc_yaml *node, tc_evidence *evidence);

/* ---- agreement.c ---- */

/* Gives an NMS plugin's outputs precedence, drops the keys that later ones have made pointless, and
 * refuses those that contradict each other. */
tercel_status tc_reconcile_settings(tc_fitting *f);

/* ---- inputs.c, fields.c and outputs.c ---- */

tercel_status tc_fit_inputs(tc_fitting *f);
tercel_status tc_fit_outputs(tc_fitting *f);

/* The part of that which places the fields. Each count is -1 if the shapes do not show it. */
tercel_status tc_fit_fields(tc_fitting *f, int64_t *rows, int64_t *score_columns);

/* ---- ports.c ---- */

size_t tc_port_count(const tc_fitting *f, tc_port_side side);
const tercel_port *tc_port_at(const tc_fitting *f, tc_port_side side, size_t index);

/* By name, with or without TensorFlow's ":0", or else by position. */
tc_port_choice tc_match_port(const tc_fitting *f, tc_port_side side, const char *name);

/* The first of the key's alternatives, "a or b or none", that the model has. With `columns`, one
 * may end in brackets, which that then points to; else to "". */
tercel_status tc_choose_port(tc_fitting *f, tc_port_side side, tc_key key, tc_port_choice *choice,
                             const char **columns);

/* The size of an axis, counted from the end if it is negative. -1 if it is free or not there. */
int64_t tc_port_size(const tercel_port *port, int axis);

/* "images float32 [batch,3,640,640]", and a list of them. */
const char *tc_describe_port(const tc_fitting *f, const tercel_port *port);
const char *tc_describe_ports(const tc_fitting *f, tc_port_side side);

/* The output that is an NMS plugin's nth: the counts, boxes, scores and classes in turn. */
tc_port_choice tc_plugin_output(const tc_fitting *f, size_t nth);
bool tc_has_plugin_outputs(const tc_fitting *f);

static inline bool tc_is_real(tercel_type type) {
    return type == TERCEL_FLOAT32 || type == TERCEL_FLOAT16 || type == TERCEL_FLOAT64 ||
           type == TERCEL_BFLOAT16;
}

static inline bool tc_is_integer(tercel_type type) {
    return (type >= TERCEL_UINT8 && type <= TERCEL_INT64) || type == TERCEL_UINT32 ||
           type == TERCEL_UINT64;
}
