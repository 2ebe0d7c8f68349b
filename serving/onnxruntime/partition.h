/* Which nodes Tercel takes, and in which groups. */
#pragma once

#include "serving/onnxruntime/runtime.h"

/* Logs why it leaves a node. */
ort_status tc_claim_nodes(const ort_graph *graph, const ort_logger *logger, ort_claims *claims);
