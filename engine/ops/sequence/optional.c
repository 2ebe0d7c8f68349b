/* Optionals. One that holds a value is that value, and an empty one has no type. */
#include "engine/graph/attributes.h"
#include "engine/ops/sequence/values.h"

static tc_status parse_optional(tc_parse *p, void *params TC_UNUSED) {
    TC_IGNORE_ATTRIBUTES(p, "type");
    return TERCEL_OK;
}

static tc_status run_optional(const tc_call *call) {
    static const tc_tensor nothing = {TERCEL_UNDEFINED};
    return tc_copy_to_output(call, 0, tc_input(call, 0) ? call->inputs[0] : &nothing);
}

static bool holds_value(const tc_call *call) {
    return tc_input(call, 0) && call->inputs[0]->type != TERCEL_UNDEFINED;
}

static tc_status infer_has_element(const tc_call *call) {
    tc_set_output(call, 0, TERCEL_BOOL, (tc_shape){0});
    return TERCEL_OK;
}

static tc_status run_has_element(const tc_call *call) {
    tc_set_integer(call->outputs[0], 0, holds_value(call));
    return TERCEL_OK;
}

static tc_status infer_get_element(const tc_call *call) {
    TC_REQUIRE(holds_value(call), "the optional is empty");
    return tc_infer_like_input(call);
}

/* clang-format off */
TC_OPERATOR(ONNX, Optional, .since = 15, .inputs = {0, 1}, .outputs = {1, 1}, .parse = parse_optional, .run = run_optional);
TC_OPERATOR(ONNX, OptionalHasElement, .since = 15, .inputs = {0, 1}, .outputs = {1, 1}, .infer = infer_has_element, .run = run_has_element);
TC_OPERATOR(ONNX, OptionalGetElement, .since = 15, .inputs = {1, 1}, .outputs = {1, 1}, .infer = infer_get_element);
/* clang-format on */
