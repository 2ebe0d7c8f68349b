/* Each format as a function from a block and a position in it to that element. The comment above
 * each gives the block's fields in order, with their sizes in bytes. `d` is a scale and `m` a
 * minimum, both in float16 unless it says otherwise. */
#include "engine/ops/quantized/gguf.h"

#include "engine/base/types.h"

#include <math.h>
#include <string.h>

static float half_at(const uint8_t *bytes) {
    return (float)tc_narrow_float_decode(TERCEL_FLOAT16, bytes[0] | bytes[1] << 8);
}

/* Fields of `bits` bits lie in runs of `run` bytes: first in the lowest bits of each byte of a
 * run, then in the next lowest, and so on. */
static int field(const uint8_t *bytes, int bits, int run, int index) {
    const int planes = 8 / bits, plane = index / run % planes;
    return bytes[index / (run * planes) * run + index % run] >> (plane * bits) & ((1 << bits) - 1);
}

/* d, 16 codes */
static float q4_0(const uint8_t *block, int i) {
    return half_at(block) * (float)(field(block + 2, 4, 16, i) - 8);
}

/* d, m, 16 codes */
static float q4_1(const uint8_t *block, int i) {
    return half_at(block) * (float)field(block + 4, 4, 16, i) + half_at(block + 2);
}

/* 4 high bits, 16 low bits */
static int five_bit_code(const uint8_t *codes, int i) {
    return field(codes, 1, 1, i) << 4 | field(codes + 4, 4, 16, i);
}

/* d, 20 codes */
static float q5_0(const uint8_t *block, int i) {
    return half_at(block) * (float)(five_bit_code(block + 2, i) - 16);
}

/* d, m, 20 codes */
static float q5_1(const uint8_t *block, int i) {
    return half_at(block) * (float)five_bit_code(block + 4, i) + half_at(block + 2);
}

/* d, 32 codes */
static float q8_0(const uint8_t *block, int i) {
    return half_at(block) * (float)(int8_t)block[2 + i];
}

/* d, 2 of a sum that only products use, 32 codes */
static float q8_1(const uint8_t *block, int i) {
    return half_at(block) * (float)(int8_t)block[4 + i];
}

/* d in float32, 256 codes, 32 of sums */
static float q8_k(const uint8_t *block, int i) {
    float scale;
    memcpy(&scale, block, sizeof scale);
    return scale * (float)(int8_t)block[4 + i];
}

/* 16 factors of d and m, 64 codes, d, m */
static float q2_k(const uint8_t *block, int i) {
    const int factors = block[i / 16];
    return half_at(block + 80) * (float)(factors & 15) * (float)field(block + 16, 2, 32, i) -
           half_at(block + 82) * (float)(factors >> 4);
}

/* 32 high bits, 64 low bits, 8 low and 4 high bits of the factors of d, d */
static float q3_k(const uint8_t *block, int i) {
    const int factor = field(block + 104, 2, 4, i / 16) << 4 | field(block + 96, 4, 8, i / 16);
    const int code = field(block, 1, 32, i) << 2 | field(block + 32, 2, 32, i);
    return half_at(block + 108) * (float)(factor - 32) * (float)(code - 4);
}

/* Eight factors of 6 bits for d (`which` is 0) or for m (1). The last four keep their high bits
 * above the first four, and their low bits in the last 4 of the 12 bytes. */
static float six_bit_factor(const uint8_t *factors, int which, int group) {
    const int shared = factors[4 * which + group % 4];
    return (float)(group < 4 ? shared & 63
                             : shared >> 6 << 4 | field(factors + 8, 4, 4, 4 * which + group % 4));
}

static float scaled_in_groups(const uint8_t *block, int i, int code) {
    return half_at(block) * six_bit_factor(block + 4, 0, i / 32) * (float)code -
           half_at(block + 2) * six_bit_factor(block + 4, 1, i / 32);
}

/* d, m, 12 factors, 128 codes */
static float q4_k(const uint8_t *block, int i) {
    return scaled_in_groups(block, i, field(block + 16, 4, 32, i));
}

/* d, m, 12 factors, 32 high bits, 128 low bits */
static float q5_k(const uint8_t *block, int i) {
    return scaled_in_groups(block, i,
                            field(block + 16, 1, 32, i) << 4 | field(block + 48, 4, 32, i));
}

/* 128 low bits, 64 high bits, 16 factors of d, d */
static float q6_k(const uint8_t *block, int i) {
    const int code = field(block + 128, 2, 32, i) << 4 | field(block, 4, 64, i);
    return half_at(block + 208) * (float)(int8_t)block[192 + i / 16] * (float)(code - 32);
}

static const float uneven_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                        1,    13,   25,  38,  53,  69,  89,  113};

/* d, 16 codes */
static float iq4_nl(const uint8_t *block, int i) {
    return half_at(block) * uneven_levels[field(block + 2, 4, 16, i)];
}

/* d, 2 high and 4 low bits of its factors, 128 codes */
static float iq4_xs(const uint8_t *block, int i) {
    const int factor = field(block + 2, 2, 1, i / 32) << 4 | field(block + 4, 4, 1, i / 32);
    return half_at(block) * (float)(factor - 32) * uneven_levels[field(block + 8, 4, 16, i)];
}

/* Runs of 32, 16 and 4 codes, d. A byte is a fraction of 256, and its ternary digits are codes. */
static float tq1_0(const uint8_t *block, int i) {
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    const int start = i < 160 ? 0 : i < 240 ? 32 : 48, run = i < 160 ? 32 : i < 240 ? 16 : 4;
    const int at = i - 5 * start;
    const uint8_t fraction = (uint8_t)(block[start + at % run] * powers[at / run]);
    return half_at(block + 52) * (float)((fraction * 3 >> 8) - 1);
}

/* 64 codes, d */
static float tq2_0(const uint8_t *block, int i) {
    return half_at(block + 64) * (float)(field(block, 2, 32, i) - 1);
}

/* These formats have no negative zero. */
static float float4(int code) {
    return code == 8 ? 0 : (float)tc_narrow_float_decode(TERCEL_FLOAT4E2M1, code);
}

/* 1 biased exponent, 16 codes */
static float mxfp4(const uint8_t *block, int i) {
    return ldexpf(float4(field(block + 1, 4, 16, i)), block[0] - 127);
}

/* 4 scales in float8e4m3 with no sign, where NaN's code stands for 0, 32 codes */
static float nvfp4(const uint8_t *block, int i) {
    const int code = block[i / 16], exponent = code >> 3 & 15;
    const int significand = code == 127 ? 0 : (code & 7) | (exponent ? 8 : 0);
    return ldexpf((float)significand, TC_MAX(exponent, 1) - 10) * float4(field(block + 4, 4, 8, i));
}

/* d, 16 signs */
static float q1_0(const uint8_t *block, int i) {
    return field(block + 2, 1, 1, i) ? half_at(block) : -half_at(block);
}

/* d, 16 codes */
static float q2_0(const uint8_t *block, int i) {
    return half_at(block) * (float)(field(block + 2, 2, 1, i) - 1);
}

#define FORMAT(name, elements, bytes)                                                              \
    { "gguf:" #name, elements, bytes, name }

const tc_block_format tc_gguf_formats[] = {
    FORMAT(q4_0, 32, 18),   FORMAT(q4_1, 32, 20),     FORMAT(q5_0, 32, 22),
    FORMAT(q5_1, 32, 24),   FORMAT(q8_0, 32, 34),     FORMAT(q8_1, 32, 36),
    FORMAT(q2_k, 256, 84),  FORMAT(q3_k, 256, 110),   FORMAT(q4_k, 256, 144),
    FORMAT(q5_k, 256, 176), FORMAT(q6_k, 256, 210),   FORMAT(q8_k, 256, 292),
    FORMAT(iq4_nl, 32, 18), FORMAT(iq4_xs, 256, 136), FORMAT(tq1_0, 256, 54),
    FORMAT(tq2_0, 256, 66), FORMAT(mxfp4, 32, 17),    FORMAT(nvfp4, 64, 36),
    FORMAT(q1_0, 128, 18),  FORMAT(q2_0, 64, 18),     {NULL},
};
