/* The flags of `run` that choose inner tensors. */
#pragma once

#include "cli/data/npz.h"
#include "cli/model/session.h"
#include "tercel/accuracy.h"

typedef struct tc_dump_settings {
    tc_list tensors, operators, nodes, excluded_nodes; /* of const char * */
    bool weights, dequantize;
} tc_dump_settings;

extern const tc_flag tc_dump_flags[];

void tc_dump_settings_free(tc_dump_settings *settings);

/* Whether any of the flags was given. */
bool tc_dump_is_wanted(const tc_dump_settings *settings);

/* It is watched if any of the flags was given. `graph` must outlive it. */
tc_exit tc_model_of_graph(const tercel_graph *graph, const tc_engine_settings *engine,
                          const tc_dump_settings *settings, tercel_tensor_fn show, void *user,
                          tercel_model **model);
