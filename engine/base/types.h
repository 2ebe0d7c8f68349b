/* Element types: their classes, and access to any numeric element as a double or an integer.
 * Reference kernels are written once on top of this, rather than once for each type. */
#pragma once

#include "engine/base/status.h"

/* Bits, so that an operator can say which classes it takes. */
typedef enum tc_type_class {
    TC_FLOATS = 1 << 0,     /* float16, bfloat16, float32 and float64 */
    TC_MINIFLOATS = 1 << 1, /* 8 bits and fewer */
    TC_SIGNED = 1 << 2,
    TC_UNSIGNED = 1 << 3,
    TC_BOOLS = 1 << 4,
    TC_STRINGS = 1 << 5,
    TC_COMPLEX = 1 << 6,
    TC_CONTAINERS = 1 << 7,
    TC_INTEGERS = TC_SIGNED | TC_UNSIGNED,
    TC_REALS = TC_FLOATS | TC_MINIFLOATS,
    TC_NUMBERS = TC_REALS | TC_INTEGERS,
    TC_SCALARS = TC_NUMBERS | TC_BOOLS, /* all that the accessors below can read */
    TC_ELEMENTS = TC_SCALARS | TC_STRINGS | TC_COMPLEX
} tc_type_class;

/* All of these accept any number, known as a type or not. */
bool tc_type_is(tercel_type type, unsigned classes);
const char *tc_type_name(tercel_type type);
size_t tc_type_size(tercel_type type); /* in memory, where narrow types take a byte */
int tc_type_bits(tercel_type type);    /* in a file */

/* Element `index` of an array of TC_SCALARS. A uint64 passes through int64 by its bits. */
double tc_load_real(tercel_type type, const void *data, int64_t index);
int64_t tc_load_integer(tercel_type type, const void *data, int64_t index);

/* Floats round to nearest even, minifloats saturate, and integers truncate and then wrap. */
void tc_store_real(tercel_type type, void *data, int64_t index, double value);
void tc_store_integer(tercel_type type, void *data, int64_t index, int64_t value);

/* Converts between TC_SCALARS as ONNX's Cast does by default. */
void tc_convert(tercel_type from, const void *source, tercel_type to, void *target, int64_t count);

/* The floats narrower than 32 bits. Without `saturate`, a value out of range becomes infinity, or
 * NaN in a type that has none. float8e8m0 rounds up. */
double tc_narrow_float_decode(tercel_type type, uint32_t bits);
uint32_t tc_narrow_float_encode(tercel_type type, double value, bool saturate);
