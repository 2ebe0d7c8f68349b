/* Mutating the type, the shape and the elements of a tensor. */
#include "tests/fuzz/model/mutate.h"

#include <string.h>

enum { MOST_ELEMENTS = 2048 };

static tercel_type any_type(void) {
    static const tercel_type common[] = {TERCEL_FLOAT32, TERCEL_INT64, TERCEL_INT32, TERCEL_FLOAT16,
                                         TERCEL_FLOAT64, TERCEL_BOOL,  TERCEL_UINT8};
    return fuzz_one_in(3) ? (tercel_type)(1 + fuzz_below(TERCEL_FLOAT6E3M2)) : FUZZ_PICK(common);
}

static int64_t any_size(int64_t old) {
    static const int64_t sizes[] = {0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 65};
    return fuzz_one_in(4) ? fuzz_integer(old) : FUZZ_PICK(sizes);
}

/* A tensor that would be large is made empty instead, which keeps its large dimensions. */
static size_t count_elements(Onnx__Tensor *t) {
    double count = 1;
    for (size_t axis = 0; axis < t->n_dims; axis++) count *= (double)t->dims[axis];
    if (count <= MOST_ELEMENTS) return count > 0 ? (size_t)count : 0;
    WIRE_ANY(t, dims) = 0;
    return 0;
}

static void fill_numbers(Onnx__Tensor *t, const tercel_tensor *old, size_t count) {
    const tercel_type type = (tercel_type)t->data_type;
    const size_t old_count =
        old && tc_type_is(old->type, TC_SCALARS) ? tercel_tensor_count(old) : 0;
    const size_t size = tc_type_size(type);
    t->has_raw_data = true;
    t->raw_data =
        (wire_bytes){(count * (size_t)tc_type_bits(type) + 7) / 8, wire_zeroed(count, size)};
    for (size_t i = 0; i < count && tc_type_is(type, TC_SCALARS); i++) {
        if (old_count == 0)
            tc_store_integer(type, t->raw_data.data, (int64_t)i, (int64_t)fuzz_below(4));
        else
            tc_convert(old->type, (const char *)old->data + i % old_count * tc_type_size(old->type),
                       type, t->raw_data.data + i * size, 1);
    }
}

/* Gives `t` the data that its type and shape now need, repeating what `stored` had. */
static void refill(Onnx__Tensor *t, wire_bytes stored) {
    const wire_bytes *strings = t->string_data;
    const size_t count = count_elements(t), string_count = t->n_string_data;
    t->n_float_data = t->n_int32_data = t->n_int64_data = t->n_double_data = t->n_uint64_data = 0;
    t->n_string_data = t->has_raw_data = 0;
    if (t->data_type == TERCEL_STRING) {
        t->string_data = wire_zeroed(t->n_string_data = count, sizeof *t->string_data);
        for (size_t i = 0; i < count && string_count; i++)
            t->string_data[i] = strings[i % string_count];
        return;
    }
    const tercel_tensor *old = NULL;
    if (stored.len && tercel_tensor_decode(stored.data, stored.len, &old, NULL) != TERCEL_OK)
        old = NULL;
    fill_numbers(t, old, count);
    tercel_tensor_free(old);
}

static void mutate_elements(Onnx__Tensor *t) {
    const tercel_type type = (tercel_type)t->data_type;
    if (t->n_string_data > 0) {
        wire_bytes *string = &WIRE_ANY(t, string_data);
        *string = mutate_text(*string);
    }
    if (!tc_type_is(type, TC_SCALARS) || t->raw_data.len == 0) return;
    const tc_tensor view = {type, .data = t->raw_data.data};
    const int64_t count = (int64_t)(t->raw_data.len / tc_type_size(type));
    const int64_t first = (int64_t)fuzz_below((size_t)count), all = fuzz_one_in(4);
    const double real = fuzz_real(tc_real_at(&view, first));
    const int64_t integer = fuzz_integer(tc_integer_at(&view, first));
    for (int64_t i = all ? 0 : first; i < (all ? count : first + 1); i++) {
        if (tc_type_is(type, TC_REALS))
            tc_set_real(&view, i, real);
        else
            tc_set_integer(&view, i, integer);
    }
}

wire_bytes mutate_tensor(wire_bytes stored) {
    Onnx__Tensor *t = WIRE_UNPACK(tensor, stored);
    if (!t) return invent_tensor("");
    const size_t kind = fuzz_below(12), axis = WIRE_ANYWHERE(t, dims);
    if (kind == 0) t->data_type = (int32_t)any_type();
    if (kind == 1) WIRE_REMOVE(t, dims, axis);
    if (kind == 2)
        WIRE_INSERT(t, dims, fuzz_below(t->n_dims + 1), fuzz_one_in(2) ? 1 : any_size(1));
    if (kind >= 3 && kind <= 5 && t->n_dims > 0) t->dims[axis] = any_size(t->dims[axis]);
    refill(t, stored);
    if (kind > 5) mutate_elements(t);
    return wire_pack(t);
}

wire_bytes invent_tensor(const char *name) {
    Onnx__Tensor *t = WIRE_NEW(tensor);
    t->name = (char *)name;
    t->has_data_type = true;
    t->data_type = (int32_t)any_type();
    for (size_t rank = fuzz_below(3); rank > 0; rank--)
        WIRE_APPEND(t, dims, (int64_t)fuzz_below(5));
    refill(t, (wire_bytes){0});
    return wire_pack(t);
}

substitution invent_substitution(wire_bytes stored) {
    const Onnx__Tensor *t = WIRE_UNPACK(tensor, stored);
    if (!t) return (substitution){0};
    if (t->n_dims == 0 || fuzz_one_in(3)) return (substitution){true, t->data_type, any_type()};
    const int64_t size = WIRE_ANY(t, dims);
    return (substitution){false, size, any_size(size)};
}

wire_bytes substitute(wire_bytes stored, substitution change) {
    Onnx__Tensor *t = WIRE_UNPACK(tensor, stored);
    if (!t) return stored;
    bool changed = change.of_type && t->data_type == change.from;
    if (changed) t->data_type = (int32_t)change.to;
    for (size_t axis = 0; axis < t->n_dims && !change.of_type; axis++) {
        if (t->dims[axis] != change.from) continue;
        t->dims[axis] = change.to;
        changed = true;
    }
    if (changed) refill(t, stored);
    return wire_pack(t);
}
