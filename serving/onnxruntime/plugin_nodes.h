/* ONNX Runtime refuses a file with an operator that it does not know, before any provider sees it.
 * These declare the plugin nodes of TensorRT and MMDeploy to it. */
#pragma once

#include "serving/onnxruntime/runtime.h"

enum { TC_PLUGIN_DOMAINS = 5 };

bool tc_is_plugin_node(const char *type);

/* They last until the process ends, since a session may outlive the provider's registration. */
ort_status tc_plugin_domains(ort_domain **domains);
