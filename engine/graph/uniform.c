/* Finding uniform constants, and computing with one element of each. */
#include "engine/graph/uniform.h"

#include <string.h>

/* Doubles what has been written, so that a long run takes few copies. */
void tc_repeat_bytes(void *target, size_t bytes, const void *pattern, size_t pattern_bytes) {
    size_t done = TC_MIN(pattern_bytes, bytes);
    memcpy(target, pattern, done);
    for (; done < bytes; done *= 2)
        memcpy((char *)target + done, target, TC_MIN(done, bytes - done));
}

void tc_fill_elements(const tc_tensor *tensor, const void *element) {
    const size_t bytes = tc_bytes(tensor);
    if (bytes == 0) return;
    if (element)
        tc_repeat_bytes(tensor->data, bytes, element, tc_type_size(tensor->type));
    else
        memset(tensor->data, 0, bytes);
}

bool tc_is_uniform(const tc_tensor *tensor) {
    const size_t size = tc_type_size(tensor->type), bytes = tc_bytes(tensor);
    return bytes > 0 && tc_type_is(tensor->type, TC_SCALARS) &&
           memcmp(tensor->data, (const char *)tensor->data + size, bytes - size) == 0;
}

bool tc_has_uniform_result(const tc_call *call) {
    if (!(call->op->traits & TC_OP_POINTWISE) || call->output_count != 1 ||
        !tc_type_is(call->outputs[0]->type, TC_SCALARS) || tc_count(call->outputs[0]) == 0)
        return false;
    for (size_t i = 0; i < call->input_count; i++)
        if (call->inputs[i] && !tc_is_uniform(call->inputs[i])) return false;
    return true;
}

static tc_tensor first_element(const tc_tensor *tensor) {
    tc_tensor first = *tensor;
    for (int axis = 0; axis < first.shape.rank; axis++) first.shape.dims[axis] = 1;
    return first;
}

static tc_status compute_one(const tc_call *call, tc_tensor *element) {
    tc_tensor *firsts;
    const tc_tensor **inputs;
    TC_NEW(firsts, call->scratch, call->input_count);
    TC_NEW(inputs, call->scratch, call->input_count);
    for (size_t i = 0; i < call->input_count; i++) {
        if (!call->inputs[i]) continue;
        firsts[i] = first_element(call->inputs[i]);
        inputs[i] = &firsts[i];
    }
    *element = first_element(call->outputs[0]);
    TC_TRY_MEMORY(element->data = tc_pool_uninitialized(call->scratch, tc_bytes(element), 1));
    tc_call one = *call;
    one.inputs = inputs;
    one.outputs = &element;
    return call->op->run(&one);
}

tc_status tc_compute_uniform(const tc_call *call) {
    tc_tensor element;
    TC_TRY(compute_one(call, &element));
    tc_fill_elements(call->outputs[0], element.data);
    return TERCEL_OK;
}
