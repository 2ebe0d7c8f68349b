/* Gives an instance its device and its context. */
#include "serving/triton/instance.h"

#include "serving/triton/translate.h"

#include <stdio.h>
#include <stdlib.h>

triton_error tc_instance_open(tc_instance *instance, triton_instance *handle,
                              tc_served_model *model) {
    int kind;
    int32_t gpu;
    TC_PASS(TRITONBACKEND_ModelInstanceKind(handle, &kind));
    TC_PASS(TRITONBACKEND_ModelInstanceDeviceId(handle, &gpu));
    char device[32] = "cpu";
    if (kind == TRITON_GPU_INSTANCE) snprintf(device, sizeof device, "cuda:%d", gpu);
    const tercel_model *loaded;
    TC_PASS(tc_served_model_on(model, device, &loaded));
    *instance = (tc_instance){handle, loaded, .gpus = model->gpus, .gpu = tc_gpu_of(loaded),
                              .batches = model->batches};
    instance->inputs = calloc(tercel_model_input_count(loaded) + 1, sizeof *instance->inputs);
    TC_DEMAND_MEMORY(instance->inputs);
    return tc_triton_status(
        tercel_context_create(loaded, &model->parameters.context, &instance->context));
}

void tc_instance_close(tc_instance *instance) {
    tercel_context_free(instance->context);
    for (size_t i = 0; instance->inputs && i < tercel_model_input_count(instance->model); i++)
        tercel_buffer_free(instance->inputs[i].buffer);
    free(instance->inputs);
}
