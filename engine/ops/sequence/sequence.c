/* Building sequences and reading them. Members are immutable, so sequences share them. */
#include "engine/graph/attributes.h"
#include "engine/ops/sequence/values.h"

#include <inttypes.h>

static tc_status expect_sequence(const tc_tensor *tensor) {
    return tc_expect_same_type(tensor, "input_sequence", TERCEL_SEQUENCE);
}

/* Reads a position in [-length, last]. Without one, it is `last`. */
static tc_status read_position(const tc_tensor *position, int64_t length, int64_t last,
                               int64_t *resolved) {
    TC_TRY(tc_expect_type(position, "position", TC_INTEGERS));
    TC_TRY(tc_expect_scalar(position, "position"));
    const int64_t at = position ? tc_integer_at(position, 0) : last;
    TC_REQUIRE(at >= -length && at <= last,
               "position %" PRId64 " is out of range for a sequence of %" PRId64, at, length);
    *resolved = at < 0 ? at + length : at;
    return TERCEL_OK;
}

/* `peer`, if not NULL, is a member of the sequence that `tensor` joins. */
static tc_status admit(const tc_call *call, const tc_tensor *tensor, const tc_tensor *peer,
                       const tc_tensor **member) {
    TC_REQUIRE(tensor, "an input is missing");
    TC_TRY(tc_expect_type(tensor, "a member", TC_ELEMENTS));
    if (peer) TC_TRY(tc_expect_same_type(tensor, "like the others, a member", peer->type));
    return tc_clone_member(call->payload, tensor, member);
}

static tc_status run_construct(const tc_call *call) {
    TC_TRY(tc_make_output(call, 0, TERCEL_SEQUENCE, TC_SHAPE((int64_t)call->input_count)));
    for (size_t i = 0; i < call->input_count; i++)
        TC_TRY(admit(call, call->inputs[i], call->inputs[0], &tc_members(call->outputs[0])[i]));
    return TERCEL_OK;
}

static tc_status run_insert(const tc_call *call) {
    const tc_tensor *sequence = call->inputs[0];
    TC_TRY(expect_sequence(sequence));
    const int64_t length = tc_count(sequence);
    int64_t at;
    TC_TRY(read_position(tc_input(call, 2), length, length, &at));
    TC_TRY(tc_make_output(call, 0, TERCEL_SEQUENCE, TC_SHAPE(length + 1)));
    const tc_tensor **members = tc_members(call->outputs[0]);
    for (int64_t i = 0; i < length; i++) members[i + (i >= at)] = tc_members(sequence)[i];
    return admit(call, call->inputs[1], length ? tc_members(sequence)[0] : NULL, &members[at]);
}

static tc_status find_member(const tc_call *call, int64_t *at) {
    TC_TRY(expect_sequence(call->inputs[0]));
    const int64_t length = tc_count(call->inputs[0]);
    return read_position(tc_input(call, 1), length, length - 1, at);
}

static tc_status run_at(const tc_call *call) {
    int64_t at;
    TC_TRY(find_member(call, &at));
    return tc_copy_to_output(call, 0, tc_members(call->inputs[0])[at]);
}

static tc_status run_erase(const tc_call *call) {
    int64_t at;
    TC_TRY(find_member(call, &at));
    const int64_t length = tc_count(call->inputs[0]) - 1;
    TC_TRY(tc_make_output(call, 0, TERCEL_SEQUENCE, TC_SHAPE(length)));
    for (int64_t i = 0; i < length; i++)
        tc_members(call->outputs[0])[i] = tc_members(call->inputs[0])[i + (i >= at)];
    return TERCEL_OK;
}

/* A sequence has the type of its members, so an empty one keeps none. */
static tc_status parse_empty(tc_parse *p, void *params TC_UNUSED) {
    tc_attribute_type(p, "dtype", TERCEL_FLOAT32);
    return TERCEL_OK;
}

static tc_status infer_length(const tc_call *call) {
    tc_set_output(call, 0, TERCEL_INT64, (tc_shape){0});
    return expect_sequence(call->inputs[0]);
}

static tc_status run_length(const tc_call *call) {
    tc_set_integer(call->outputs[0], 0, tc_count(call->inputs[0]));
    return TERCEL_OK;
}

/* clang-format off */
TC_OPERATOR(ONNX, SequenceEmpty, .since = 11, .inputs = {0, 0}, .outputs = {1, 1}, .parse = parse_empty, .run = run_construct);
TC_OPERATOR(ONNX, SequenceConstruct, .since = 11, .inputs = {1, TC_MANY}, .outputs = {1, 1}, .run = run_construct);
TC_OPERATOR(ONNX, SequenceInsert, .since = 11, .inputs = {2, 3}, .outputs = {1, 1}, .run = run_insert);
TC_OPERATOR(ONNX, SequenceAt, .since = 11, .inputs = {2, 2}, .outputs = {1, 1}, .run = run_at);
TC_OPERATOR(ONNX, SequenceErase, .since = 11, .inputs = {1, 2}, .outputs = {1, 1}, .run = run_erase);
TC_OPERATOR(ONNX, SequenceLength, .since = 11, .inputs = {1, 1}, .outputs = {1, 1}, .infer = infer_length, .run = run_length);
/* clang-format on */
