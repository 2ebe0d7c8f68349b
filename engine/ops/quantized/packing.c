/* Pack and Unpack. Codes are the digits of groups, and the groups' numbers make a stream of bits
 * that fills words from the lowest bit up. Each lane along the axis begins a new word. */
#include "engine/ops/math/walk.h"
#include "engine/ops/tensor/axes.h"

typedef struct packing {
    int64_t axis;
    int64_t radix, group_size;
    int group_bits;
    tercel_type word_type; /* Pack */
} packing;

static tc_status parse_digits(tc_parse *p, packing *pack) {
    const bool in_bits = tc_has_attribute(p, "bits");
    const int64_t bits = tc_attribute_int(p, "bits", 1);
    TC_REQUIRE(bits >= 1 && bits <= 8, "bits must be from 1 to 8, but is %" PRId64, bits);
    pack->radix = tc_attribute_int(p, "radix", 1 << bits);
    pack->group_size = tc_attribute_int(p, "group_size", 1);
    TC_TRY(p->status);
    TC_REQUIRE(in_bits != tc_has_attribute(p, "radix") &&
                   in_bits != tc_has_attribute(p, "group_size"),
               "it needs either bits, or both radix and group_size");
    TC_REQUIRE(pack->radix >= 2 && pack->radix <= 256,
               "radix must be from 2 to 256, but is %" PRId64, pack->radix);
    TC_REQUIRE(pack->group_size >= 1, "group_size must be positive, but is %" PRId64,
               pack->group_size);
    return TERCEL_OK;
}

static tc_status parse_unpack(tc_parse *p, void *params) {
    packing *pack = params;
    pack->axis = tc_attribute_int(p, "axis", -1);
    TC_TRY(parse_digits(p, pack));
    int64_t numbers = 1;
    for (int64_t i = 0; i < pack->group_size; i++)
        TC_REQUIRE(!__builtin_mul_overflow(numbers, pack->radix, &numbers),
                   "%" PRId64 " digits of radix %" PRId64 " do not fit into int64",
                   pack->group_size, pack->radix);
    pack->group_bits = 64 - __builtin_clzll((uint64_t)numbers - 1);
    return TERCEL_OK;
}

static tc_status expect_words(tercel_type type, const char *what) {
    TC_REQUIRE(type == TERCEL_UINT8 || type == TERCEL_UINT32, "%s must be uint8 or uint32, not %s",
               what, tc_type_name(type));
    return TERCEL_OK;
}

static tc_status parse_pack(tc_parse *p, void *params) {
    packing *pack = params;
    pack->word_type = tc_attribute_type(p, "output_type", TERCEL_UINT8);
    TC_TRY(expect_words(pack->word_type, "output_type"));
    return parse_unpack(p, pack);
}

static tc_status count_words(const packing *pack, int64_t codes, tercel_type word_type,
                             int64_t *words) {
    TC_REQUIRE(codes >= 0 && codes <= INT64_MAX / 64, "there cannot be %" PRId64 " codes", codes);
    *words = tc_divide_up(tc_divide_up(codes, pack->group_size) * pack->group_bits,
                          tc_type_bits(word_type));
    return TERCEL_OK;
}

static tc_status infer_pack(const tc_call *call) {
    const packing *pack = call->params;
    tc_shape shape = call->inputs[0]->shape;
    int axis;
    TC_TRY(tc_expect_same_type(call->inputs[0], "X", TERCEL_UINT8));
    TC_TRY(tc_resolve_axis(pack->axis, shape.rank, &axis));
    TC_TRY(count_words(pack, shape.dims[axis], pack->word_type, &shape.dims[axis]));
    tc_set_output(call, 0, pack->word_type, shape);
    return TERCEL_OK;
}

static tc_status infer_unpack(const tc_call *call) {
    const packing *pack = call->params;
    const tc_tensor *x = call->inputs[0];
    tc_shape shape = x->shape;
    int axis;
    int64_t words;
    TC_TRY(expect_words(x->type, "X"));
    TC_TRY(tc_expect_type(call->inputs[1], "count", TC_INTEGERS));
    TC_TRY(tc_expect_scalar(call->inputs[1], "count"));
    TC_TRY(tc_resolve_axis(pack->axis, shape.rank, &axis));
    shape.dims[axis] = tc_integer_at(call->inputs[1], 0);
    TC_TRY(count_words(pack, shape.dims[axis], x->type, &words));
    TC_REQUIRE(words == x->shape.dims[axis],
               "%" PRId64 " codes fill %" PRId64 " words, but X is %s", shape.dims[axis], words,
               TC_TENSOR_TEXT(x));
    tc_set_output(call, 0, TERCEL_UINT8, shape);
    return TERCEL_OK;
}

/* One lane of words, and how many of its bits have been passed. */
typedef struct bit_stream {
    const tc_tensor *words;
    int64_t start, stride, position;
} bit_stream;

/* Moves past as many of `wanted` bits as lie in one word, and says where they are. */
static int advance(bit_stream *stream, int wanted, int64_t *word, int *shift) {
    const int word_bits = tc_type_bits(stream->words->type);
    *word = stream->start + stream->position / word_bits * stream->stride;
    *shift = (int)(stream->position % word_bits);
    const int taken = TC_MIN(wanted, word_bits - *shift);
    stream->position += taken;
    return taken;
}

static void write_bits(bit_stream *stream, uint64_t number, int count) {
    for (int done = 0, taken, shift; done < count; done += taken) {
        int64_t word;
        taken = advance(stream, count - done, &word, &shift);
        const uint64_t part = number >> done & ((UINT64_C(1) << taken) - 1);
        tc_set_integer(stream->words, word,
                       tc_integer_at(stream->words, word) | (int64_t)(part << shift));
    }
}

static uint64_t read_bits(bit_stream *stream, int count) {
    uint64_t number = 0;
    for (int done = 0, taken, shift; done < count; done += taken) {
        int64_t word;
        taken = advance(stream, count - done, &word, &shift);
        number |=
            ((uint64_t)tc_integer_at(stream->words, word) >> shift & ((UINT64_C(1) << taken) - 1))
            << done;
    }
    return number;
}

static tc_status pack_lane(const packing *pack, uint8_t *codes, int64_t length,
                           bit_stream *stream) {
    for (int64_t first = 0; first < length; first += pack->group_size) {
        uint64_t number = 0;
        for (int64_t i = TC_MIN(first + pack->group_size, length) - 1; i >= first; i--) {
            const uint8_t code = codes[i * stream->stride];
            TC_REQUIRE(code < pack->radix, "the code %d is not below %" PRId64, code, pack->radix);
            number = number * pack->radix + code;
        }
        write_bits(stream, number, pack->group_bits);
    }
    return TERCEL_OK;
}

static tc_status unpack_lane(const packing *pack, uint8_t *codes, int64_t length,
                             bit_stream *stream) {
    uint64_t number = 0;
    for (int64_t i = 0; i < length; i++, number /= pack->radix) {
        if (i % pack->group_size == 0) number = read_bits(stream, pack->group_bits);
        codes[i * stream->stride] = (uint8_t)(number % pack->radix);
    }
    return TERCEL_OK;
}

typedef tc_status lane_coder(const packing *pack, uint8_t *codes, int64_t length,
                             bit_stream *stream);

static tc_status code_lanes(const packing *pack, const tc_tensor *codes, const tc_tensor *words,
                            lane_coder *code) {
    int axis;
    TC_TRY(tc_resolve_axis(pack->axis, codes->shape.rank, &axis));
    const tc_lanes of_codes = tc_lanes_along(&codes->shape, axis, axis + 1);
    const tc_lanes of_words = tc_lanes_along(&words->shape, axis, axis + 1);
    for (int64_t lane = 0; lane < of_codes.count; lane++) {
        bit_stream stream = {
            .words = words, .start = tc_lane_start(&of_words, lane), .stride = of_words.stride};
        TC_TRY(code(pack, (uint8_t *)codes->data + tc_lane_start(&of_codes, lane), of_codes.length,
                    &stream));
    }
    return TERCEL_OK;
}

static tc_status run_pack(const tc_call *call) {
    tc_fill_elements(call->outputs[0], NULL);
    return code_lanes(call->params, call->inputs[0], call->outputs[0], pack_lane);
}

static tc_status run_unpack(const tc_call *call) {
    return code_lanes(call->params, call->outputs[0], call->inputs[0], unpack_lane);
}

TC_OPERATOR(ONNX, Pack, .since = 29, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(packing), .parse = parse_pack, .infer = infer_pack,
            .run = run_pack);
TC_OPERATOR(ONNX, Unpack, .since = 29, .inputs = {2, 2}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1), .params_size = sizeof(packing), .parse = parse_unpack,
            .infer = infer_unpack, .run = run_unpack);
