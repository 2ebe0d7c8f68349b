/* DequantizePacked, which decodes a tensor that is stored in blocks of bytes. */
#include "engine/ops/quantized/gguf.h"
#include "engine/ops/tensor/axes.h"

typedef struct blocks_params {
    const tc_block_format *format;
    tc_tensor result; /* its type and shape */
} blocks_params;

static tc_status find_format(const char *name, const tc_block_format **found) {
    for (*found = tc_gguf_formats; (*found)->name; ++*found)
        if (strcmp((*found)->name, name) == 0) return TERCEL_OK;
    tc_message_set("the format '%s' is not among those that Tercel decodes:", name);
    for (const tc_block_format *format = tc_gguf_formats; format->name; format++)
        tc_message_append(" %s", format->name);
    return TERCEL_ERROR_UNSUPPORTED;
}

static tc_status parse_blocks(tc_parse *p, void *params) {
    blocks_params *blocks = params;
    tc_tensor *result = &blocks->result;
    tc_require_attribute(p, "format");
    tc_require_attribute(p, "shape");
    const char *format = tc_attribute_string(p, "format", "");
    result->type = tc_attribute_type(p, "output_dtype", TERCEL_FLOAT32);
    TC_TRY(tc_attribute_per_axis(p, "shape", &result->shape));
    TC_TRY(p->status);
    TC_TRY(find_format(format, &blocks->format));
    TC_TRY(tc_expect_type(result, "output_dtype", TC_FLOATS));
    TC_TRY(tc_tensor_check(result, p->graph->settings->limits->tensor_bytes));
    TC_REQUIRE(tc_shape_last(&result->shape) % blocks->format->elements == 0,
               "the last axis of %s does not divide into blocks of %d",
               TC_SHAPE_TEXT(&result->shape), blocks->format->elements);
    return TERCEL_OK;
}

static tc_status infer_blocks(const tc_call *call) {
    const blocks_params *blocks = call->params;
    const int64_t count = tc_count(&blocks->result) / blocks->format->elements;
    TC_TRY(tc_expect_same_type(call->inputs[0], "x", TERCEL_UINT8));
    TC_TRY(tc_expect_shape(call->inputs[0], "x", TC_SHAPE(count * blocks->format->bytes)));
    tc_set_output(call, 0, blocks->result.type, blocks->result.shape);
    return TERCEL_OK;
}

static tc_status run_blocks(const tc_call *call) {
    const tc_block_format *format = ((const blocks_params *)call->params)->format;
    const tc_tensor *y = call->outputs[0];
    const uint8_t *block = call->inputs[0]->data;
    for (int64_t first = 0, count = tc_count(y); first < count;
         first += format->elements, block += format->bytes)
        for (int i = 0; i < format->elements; i++)
            tc_set_real(y, first + i, format->element(block, i));
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, DequantizePacked, .since = 29, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(blocks_params), .parse = parse_blocks, .infer = infer_blocks,
            .run = run_blocks);
