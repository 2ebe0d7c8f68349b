/* Cutting a tensor into a sequence, and joining a sequence into a tensor. */
#include "engine/graph/attributes.h"
#include "engine/ops/sequence/values.h"

#include <inttypes.h>

typedef struct piece_params {
    int64_t axis;
    bool pieces_lack_axis;
} piece_params;

static tc_status parse_split(tc_parse *p, void *params) {
    const bool has_lengths = tc_node_input(p->node, 1) != NULL;
    *(piece_params *)params = (piece_params){
        tc_attribute_int(p, "axis", 0), !tc_attribute_flag(p, "keepdims", true) && !has_lengths};
    return TERCEL_OK;
}

static tc_status count_pieces(const tc_tensor *split, int64_t length, int64_t *count) {
    TC_TRY(tc_expect_type(split, "split", TC_INTEGERS));
    TC_TRY(tc_expect_rank(split, "split", 0, 1));
    if (!split || split->shape.rank == 0) {
        const int64_t size = split ? tc_integer_at(split, 0) : 1;
        TC_REQUIRE(size > 0, "split must be positive, not %" PRId64, size);
        *count = length / size + (length % size != 0);
        return TERCEL_OK;
    }
    *count = tc_count(split);
    int64_t left = length;
    for (int64_t i = 0; left >= 0 && i < *count; i++)
        left = tc_integer_at(split, i) < 0 ? -1 : left - tc_integer_at(split, i);
    TC_REQUIRE(left == 0, "split must hold lengths that add up to %" PRId64, length);
    return TERCEL_OK;
}

static tc_status run_split(const tc_call *call) {
    const piece_params *params = call->params;
    const tc_tensor *x = call->inputs[0], *split = tc_input(call, 1);
    int axis;
    int64_t count;
    TC_TRY(tc_expect_type(x, "input", TC_ELEMENTS));
    TC_TRY(tc_resolve_axis(params->axis, x->shape.rank, &axis));
    TC_TRY(count_pieces(split, x->shape.dims[axis], &count));
    TC_TRY(tc_make_output(call, 0, TERCEL_SEQUENCE, TC_SHAPE(count)));
    tc_tensor *pieces;
    TC_NEW(pieces, call->payload, count);
    for (int64_t i = 0, start = 0; i < count; i++) {
        const int64_t asked = split ? tc_integer_at(split, split->shape.rank ? i : 0) : 1;
        const int64_t size = TC_MIN(asked, x->shape.dims[axis] - start);
        tc_tensor *piece = &pieces[i];
        *piece = (tc_tensor){x->type, x->shape};
        piece->shape.dims[axis] = size;
        if (params->pieces_lack_axis) piece->shape = tc_shape_without(x->shape, axis);
        piece->data = tc_pool_uninitialized(call->payload, tc_bytes(piece), 1);
        TC_TRY_MEMORY(piece->data);
        tc_read_slices(x, axis, start, size, piece->data);
        tc_members(call->outputs[0])[i] = piece;
        start += size;
    }
    return TERCEL_OK;
}

static tc_status parse_join(tc_parse *p, void *params) {
    tc_require_attribute(p, "axis");
    *(piece_params *)params =
        (piece_params){tc_attribute_int(p, "axis", 0), tc_attribute_flag(p, "new_axis", false)};
    return TERCEL_OK;
}

static tc_status joined_shape(const tc_tensor *sequence, int axis, bool new_axis, tc_shape *shape) {
    const tc_tensor *first = tc_members(sequence)[0];
    int64_t length = 0;
    for (int64_t i = 0; i < tc_count(sequence); i++) {
        const tc_tensor *member = tc_members(sequence)[i];
        tc_shape expected = first->shape;
        if (!new_axis) expected.dims[axis] = member->shape.dims[axis];
        TC_REQUIRE(member->type == first->type && tc_shape_equal(&member->shape, &expected),
                   "member %" PRId64 " is %s, which cannot be joined to %s on axis %d", i,
                   TC_TENSOR_TEXT(member), TC_TENSOR_TEXT(first), axis);
        TC_REQUIRE(!__builtin_add_overflow(length, new_axis ? 1 : expected.dims[axis], &length),
                   "the joined size overflows");
    }
    *shape = new_axis ? first->shape : tc_shape_without(first->shape, axis);
    return tc_shape_insert(shape, axis, length);
}

static tc_status run_join(const tc_call *call) {
    const piece_params *params = call->params;
    const tc_tensor *sequence = call->inputs[0];
    const bool new_axis = params->pieces_lack_axis;
    TC_TRY(tc_expect_same_type(sequence, "input_sequence", TERCEL_SEQUENCE));
    TC_REQUIRE(tc_count(sequence) > 0, "the sequence is empty");
    const tc_tensor **members = tc_members(sequence);
    int axis;
    tc_shape shape;
    TC_TRY(tc_expect_type(members[0], "a member", TC_ELEMENTS));
    TC_TRY(tc_resolve_axis(params->axis, members[0]->shape.rank + new_axis, &axis));
    TC_TRY(joined_shape(sequence, axis, new_axis, &shape));
    TC_TRY(tc_make_output(call, 0, members[0]->type, shape));
    for (int64_t i = 0, start = 0; i < tc_count(sequence); i++) {
        const int64_t size = new_axis ? 1 : members[i]->shape.dims[axis];
        tc_write_slices(call->outputs[0], axis, start, size, members[i]->data);
        start += size;
    }
    return TERCEL_OK;
}

/* clang-format off */
TC_OPERATOR(ONNX, SplitToSequence, .since = 11, .inputs = {1, 2}, .outputs = {1, 1}, .params_size = sizeof(piece_params), .parse = parse_split, .run = run_split);
TC_OPERATOR(ONNX, ConcatFromSequence, .since = 11, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(piece_params), .parse = parse_join, .run = run_join);
/* clang-format on */
