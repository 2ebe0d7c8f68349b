/* Tercel in one session. */
#pragma once

#include "serving/onnxruntime/runtime.h"

/* `gpu` is an index, or TC_ON_HOST. */
ort_status tc_provider_create(int gpu, const ort_options *options, const ort_logger *logger,
                              ort_provider **provider);
void tc_provider_free(ort_provider *provider);
