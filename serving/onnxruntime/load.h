/* Some nodes of ONNX Runtime's graph as a model of Tercel's. */
#pragma once

#include "serving/onnxruntime/graph.h"

typedef struct tc_part {
    const ort_graph *graph;
    tc_nodes nodes;
    tc_ports inputs, outputs; /* the constants that the nodes read are found, and are not inputs */
} tc_part;

/* The ports have types and no shapes, so the model takes whatever ONNX Runtime lets through. */
ort_status tc_load_part(const tc_part *part, const tercel_options *options, tercel_model **model);
