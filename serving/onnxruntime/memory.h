/* GPU memory for ONNX Runtime's own tensors, and its copies to and from there. */
#pragma once

#include "serving/onnxruntime/translate.h"

/* `gpus` and `info` must outlive these. ONNX Runtime releases a copier by itself. */
ort_status tc_allocator_create(tc_gpus *gpus, const ort_memory_info *info,
                               ort_allocator **allocator);
void tc_allocator_free(ort_allocator *allocator);
ort_status tc_copier_create(tc_gpus *gpus, ort_copier **copier);
