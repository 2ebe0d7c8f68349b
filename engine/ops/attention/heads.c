/* Measuring and rearranging the heads of attention's operands. */
#include "engine/ops/attention/heads.h"

#include "engine/graph/op.h"

#include <inttypes.h>

static const int swap_middle_axes[] = {0, 2, 1, 3};

tc_status tc_measure_heads(const tc_tensor *x, const char *what, int64_t packed_count,
                           tc_heads *heads) {
    TC_TRY(tc_expect_type(x, what, TC_FLOATS));
    TC_TRY(tc_expect_rank(x, what, 3, 4));
    const int64_t *dims = x->shape.dims;
    if (x->shape.rank == 4) {
        *heads = (tc_heads){.batch = dims[0], .count = dims[1], .length = dims[2], .size = dims[3]};
        return TERCEL_OK;
    }
    TC_REQUIRE(packed_count > 0 && packed_count <= dims[2] && dims[2] % packed_count == 0,
               "%s is %s, which does not split into %" PRId64 " heads", what, TC_TENSOR_TEXT(x),
               packed_count);
    *heads = (tc_heads){
        .batch = dims[0], .count = packed_count, .length = dims[1], .size = dims[2] / packed_count};
    return TERCEL_OK;
}

tc_status tc_match_heads(const tc_heads *q, const tc_heads *k, const tc_heads *v) {
    const tc_shape shapes[] = {tc_heads_shape(q), tc_heads_shape(k), tc_heads_shape(v)};
    TC_REQUIRE(k->batch == q->batch && v->batch == q->batch && k->size == q->size &&
                   v->count == k->count && v->length == k->length && k->count > 0 &&
                   q->count % k->count == 0,
               "as [batch,heads,length,size], the query is %s, which does not fit the key, %s, and "
               "the value, %s",
               TC_SHAPE_TEXT(&shapes[0]), TC_SHAPE_TEXT(&shapes[1]), TC_SHAPE_TEXT(&shapes[2]));
    return TERCEL_OK;
}

tc_value *tc_emit_unpacked_heads(tc_builder *b, tc_value *x, const tc_heads *heads) {
    if (x->tensor.shape.rank == 4) return x;
    x = tc_emit_reshape(b, x, TC_SHAPE(heads->batch, heads->length, heads->count, heads->size));
    return tc_emit_transpose(b, x, swap_middle_axes);
}

tc_value *tc_emit_packed_heads(tc_builder *b, tc_value *x) {
    const int64_t *dims = x->tensor.shape.dims;
    return tc_emit_reshape(b, tc_emit_transpose(b, x, swap_middle_axes),
                           TC_SHAPE(dims[0], dims[2], dims[1] * dims[3]));
}
