/* A group of nodes that ONNX Runtime runs as one: a model, with a context for each concurrent run.
 */
#pragma once

#include "serving/common/settings.h"
#include "serving/onnxruntime/runtime.h"

/* `settings` must outlive the kernel, which is set even after a failure. */
ort_status tc_kernel_create(const ort_graph *graph, const ort_node *fused,
                            const tc_serving_settings *settings, ort_kernel **kernel);
void tc_kernel_free(ort_kernel *kernel);
