/* The table of element types, and access to elements of any of them. */
#include "engine/base/types.h"

#include <math.h>
#include <string.h>

typedef struct type_facts {
    const char *name;
    int bits;
    tc_type_class class;
} type_facts;

static const type_facts element_types[] = {
    [TERCEL_UNDEFINED] = {"undefined", 0, 0},
    [TERCEL_FLOAT32] = {"float32", 32, TC_FLOATS},
    [TERCEL_UINT8] = {"uint8", 8, TC_UNSIGNED},
    [TERCEL_INT8] = {"int8", 8, TC_SIGNED},
    [TERCEL_UINT16] = {"uint16", 16, TC_UNSIGNED},
    [TERCEL_INT16] = {"int16", 16, TC_SIGNED},
    [TERCEL_INT32] = {"int32", 32, TC_SIGNED},
    [TERCEL_INT64] = {"int64", 64, TC_SIGNED},
    [TERCEL_STRING] = {"string", 8 * sizeof(tercel_string), TC_STRINGS},
    [TERCEL_BOOL] = {"bool", 8, TC_BOOLS},
    [TERCEL_FLOAT16] = {"float16", 16, TC_FLOATS},
    [TERCEL_FLOAT64] = {"float64", 64, TC_FLOATS},
    [TERCEL_UINT32] = {"uint32", 32, TC_UNSIGNED},
    [TERCEL_UINT64] = {"uint64", 64, TC_UNSIGNED},
    [TERCEL_COMPLEX64] = {"complex64", 64, TC_COMPLEX},
    [TERCEL_COMPLEX128] = {"complex128", 128, TC_COMPLEX},
    [TERCEL_BFLOAT16] = {"bfloat16", 16, TC_FLOATS},
    [TERCEL_FLOAT8E4M3FN] = {"float8e4m3fn", 8, TC_MINIFLOATS},
    [TERCEL_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", 8, TC_MINIFLOATS},
    [TERCEL_FLOAT8E5M2] = {"float8e5m2", 8, TC_MINIFLOATS},
    [TERCEL_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", 8, TC_MINIFLOATS},
    [TERCEL_UINT4] = {"uint4", 4, TC_UNSIGNED},
    [TERCEL_INT4] = {"int4", 4, TC_SIGNED},
    [TERCEL_FLOAT4E2M1] = {"float4e2m1", 4, TC_MINIFLOATS},
    [TERCEL_FLOAT8E8M0] = {"float8e8m0", 8, TC_MINIFLOATS},
    [TERCEL_UINT2] = {"uint2", 2, TC_UNSIGNED},
    [TERCEL_INT2] = {"int2", 2, TC_SIGNED},
    [TERCEL_FLOAT6E2M3] = {"float6e2m3", 6, TC_MINIFLOATS},
    [TERCEL_FLOAT6E3M2] = {"float6e3m2", 6, TC_MINIFLOATS},
};

static const type_facts *facts(tercel_type type) {
    static const type_facts sequence = {"sequence", 8 * sizeof(void *), TC_CONTAINERS};
    static const type_facts map = {"map", 8 * sizeof(void *), TC_CONTAINERS};
    if ((size_t)type < TC_COUNT(element_types)) return &element_types[type];
    if (type == TERCEL_SEQUENCE) return &sequence;
    return type == TERCEL_MAP ? &map : &element_types[TERCEL_UNDEFINED];
}

bool tc_type_is(tercel_type type, unsigned classes) {
    return (facts(type)->class & classes) != 0;
}

const char *tc_type_name(tercel_type type) {
    return facts(type)->name;
}

size_t tc_type_size(tercel_type type) {
    return (size_t)(facts(type)->bits + 7) / 8;
}

int tc_type_bits(tercel_type type) {
    return facts(type)->bits;
}

/* C leaves the conversion of NaN and of large values undefined. */
static int64_t truncate_real(double value) {
    if (isnan(value)) return 0;
    if (value >= 0x1p63) return INT64_MAX;
    return value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

static uint64_t load_bits(size_t size, const void *data, int64_t index) {
    switch (size) {
    case 1: return ((const uint8_t *)data)[index];
    case 2: return ((const uint16_t *)data)[index];
    case 4: return ((const uint32_t *)data)[index];
    default: return ((const uint64_t *)data)[index];
    }
}

static void store_bits(size_t size, void *data, int64_t index, uint64_t bits) {
    switch (size) {
    case 1: ((uint8_t *)data)[index] = (uint8_t)bits; break;
    case 2: ((uint16_t *)data)[index] = (uint16_t)bits; break;
    case 4: ((uint32_t *)data)[index] = (uint32_t)bits; break;
    default: ((uint64_t *)data)[index] = bits;
    }
}

static int64_t load_exact_integer(tercel_type type, const void *data, int64_t index) {
    const uint64_t bits = load_bits(tc_type_size(type), data, index);
    if (type == TERCEL_BOOL) return bits != 0;
    const int unused = (64 - tc_type_bits(type)) & 63;
    if (tc_type_is(type, TC_SIGNED)) return (int64_t)(bits << unused) >> unused;
    return (int64_t)(bits << unused >> unused);
}

static void store_exact_integer(tercel_type type, void *data, int64_t index, int64_t value) {
    const int unused = (64 - tc_type_bits(type)) & 63;
    const uint64_t bits = type == TERCEL_BOOL ? value != 0 : (uint64_t)value << unused >> unused;
    store_bits(tc_type_size(type), data, index, bits);
}

double tc_load_real(tercel_type type, const void *data, int64_t index) {
    if (type == TERCEL_FLOAT32) return ((const float *)data)[index];
    if (type == TERCEL_FLOAT64) return ((const double *)data)[index];
    if (type == TERCEL_UINT64) return (double)((const uint64_t *)data)[index];
    if (!tc_type_is(type, TC_REALS)) return (double)load_exact_integer(type, data, index);
    return tc_narrow_float_decode(type, (uint32_t)load_bits(tc_type_size(type), data, index));
}

int64_t tc_load_integer(tercel_type type, const void *data, int64_t index) {
    if (type == TERCEL_INT64) return ((const int64_t *)data)[index];
    if (tc_type_is(type, TC_REALS)) return truncate_real(tc_load_real(type, data, index));
    return load_exact_integer(type, data, index);
}

void tc_store_real(tercel_type type, void *data, int64_t index, double value) {
    if (type == TERCEL_FLOAT32) {
        ((float *)data)[index] = (float)value;
    } else if (type == TERCEL_FLOAT64) {
        ((double *)data)[index] = value;
    } else if (tc_type_is(type, TC_REALS)) {
        const uint32_t bits = tc_narrow_float_encode(type, value, tc_type_is(type, TC_MINIFLOATS));
        store_bits(tc_type_size(type), data, index, bits);
    } else if (type == TERCEL_UINT64 && value >= 0x1p63) {
        ((uint64_t *)data)[index] = value >= 0x1p64 ? UINT64_MAX : (uint64_t)value;
    } else {
        store_exact_integer(type, data, index,
                            type == TERCEL_BOOL ? value != 0 : truncate_real(value));
    }
}

void tc_store_integer(tercel_type type, void *data, int64_t index, int64_t value) {
    if (type == TERCEL_INT64)
        ((int64_t *)data)[index] = value;
    else if (tc_type_is(type, TC_REALS))
        tc_store_real(type, data, index, (double)value);
    else
        store_exact_integer(type, data, index, value);
}

/* A float16 model's weights all pass here. No step makes a subnormal number, which could be
 * flushed. */
static void widen_halves(const uint16_t *source, float *target, int64_t count) {
    enum { LEAST_NORMAL = 0x400, INFINITE = 0x7C00, SIGN = 0x8000, REBIAS = (127 - 15) << 23 };
    for (int64_t i = 0; i < count; i++) {
        const uint32_t magnitude = source[i] & (SIGN - 1U), sign = source[i] & (uint32_t)SIGN;
        const float small = (float)magnitude * 0x1p-24F;
        uint32_t bits;
        memcpy(&bits, &small, sizeof bits);
        bits = magnitude < LEAST_NORMAL ? bits : (magnitude << 13) + REBIAS;
        bits = (bits + (magnitude == INFINITE ? REBIAS : 0)) | sign << 16;
        memcpy(&target[i], &bits, sizeof bits);
        if (magnitude > INFINITE) target[i] = NAN;
    }
}

void tc_convert(tercel_type from, const void *source, tercel_type to, void *target, int64_t count) {
    if (from == to) {
        if (count > 0) memcpy(target, source, (size_t)count * tc_type_size(to));
    } else if (from == TERCEL_FLOAT16 && to == TERCEL_FLOAT32) {
        widen_halves(source, target, count);
    } else if (tc_type_is(from, TC_REALS) || tc_type_is(to, TC_REALS)) {
        for (int64_t i = 0; i < count; i++)
            tc_store_real(to, target, i, tc_load_real(from, source, i));
    } else {
        for (int64_t i = 0; i < count; i++)
            tc_store_integer(to, target, i, tc_load_integer(from, source, i));
    }
}
