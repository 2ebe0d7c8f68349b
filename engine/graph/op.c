/* Checks and small rules that shape rules share. */
#include "engine/graph/op.h"

#include <inttypes.h>
#include <string.h>

const char *tc_op_type(const tc_op *op) {
    const char *dot = strrchr(op->name, '.');
    return dot ? dot + 1 : op->name;
}

tc_status tc_allocate_output(const tc_call *call, size_t index) {
    TC_TRY(tc_tensor_check(call->outputs[index], call->settings->limits->tensor_bytes));
    TC_TRY(tc_rank_check((size_t)call->outputs[index]->shape.rank, call->settings->limits));
    return call->allocate(call, index);
}

static const char *describe_classes(unsigned classes) {
    switch (classes) {
    case TC_FLOATS:
    case TC_REALS: return "a float type";
    case TC_SIGNED: return "a signed integer type";
    case TC_UNSIGNED: return "an unsigned integer type";
    case TC_INTEGERS: return "an integer type";
    case TC_BOOLS: return "bool";
    case TC_STRINGS: return "string";
    case TC_CONTAINERS: return "a sequence or a map";
    case TC_FLOATS | TC_INTEGERS:
    case TC_NUMBERS: return "a numeric type";
    case TC_SCALARS: return "a numeric type or bool";
    case TC_ELEMENTS: return "a tensor";
    default: return "a type that the operator takes";
    }
}

tc_status tc_expect_type(const tc_tensor *tensor, const char *what, unsigned classes) {
    TC_REQUIRE(!tensor || tc_type_is(tensor->type, classes), "%s must be %s, not %s", what,
               describe_classes(classes), tc_type_name(tensor->type));
    return TERCEL_OK;
}

tc_status tc_expect_same_type(const tc_tensor *tensor, const char *what, tercel_type type) {
    TC_REQUIRE(!tensor || tensor->type == type, "%s must be %s, not %s", what, tc_type_name(type),
               tc_type_name(tensor->type));
    return TERCEL_OK;
}

tc_status tc_expect_rank(const tc_tensor *tensor, const char *what, int least, int most) {
    if (!tensor || (tensor->shape.rank >= least && tensor->shape.rank <= most)) return TERCEL_OK;
    if (least == most)
        return TC_INVALID("%s must have rank %d, but is %s", what, least, TC_TENSOR_TEXT(tensor));
    return TC_INVALID("%s must have rank %d to %d, but is %s", what, least, most,
                      TC_TENSOR_TEXT(tensor));
}

tc_status tc_expect_shape(const tc_tensor *tensor, const char *what, tc_shape shape) {
    TC_REQUIRE(!tensor || tc_shape_equal(&tensor->shape, &shape),
               "%s must have shape %s, but is %s", what, TC_SHAPE_TEXT(&shape),
               TC_TENSOR_TEXT(tensor));
    return TERCEL_OK;
}

tc_status tc_expect_scalar(const tc_tensor *tensor, const char *what) {
    TC_TRY(tc_expect_type(tensor, what, TC_SCALARS));
    TC_REQUIRE(!tensor || tc_count(tensor) == 1, "%s must hold one element, but is %s", what,
               TC_TENSOR_TEXT(tensor));
    return TERCEL_OK;
}

tc_status tc_read_integers(const tc_tensor *tensor, const char *what, tc_shape *list) {
    *list = (tc_shape){0};
    if (!tensor || tc_count(tensor) == 0) return TERCEL_OK;
    TC_TRY(tc_expect_type(tensor, what, TC_INTEGERS));
    TC_TRY(tc_expect_rank(tensor, what, 0, 1));
    for (int64_t i = 0; i < tc_count(tensor); i++)
        TC_TRY_IN(tc_shape_append(list, tc_integer_at(tensor, i)), "%s has %" PRId64 " entries",
                  what, tc_count(tensor));
    return TERCEL_OK;
}

tc_status tc_infer_like_input(const tc_call *call) {
    tc_set_output(call, 0, call->inputs[0]->type, call->inputs[0]->shape);
    return TERCEL_OK;
}
