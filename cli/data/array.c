/* Tensors that own their memory. */
#include "cli/data/array.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/limits.h"
#include "cli/base/memory.h"
#include "cli/base/text.h"

bool tc_holds_tensors(tercel_type type) {
    return type == TERCEL_SEQUENCE || type == TERCEL_MAP;
}

bool tc_holds_floats(tercel_type type) {
    return type == TERCEL_FLOAT32 || type == TERCEL_FLOAT16 || type == TERCEL_FLOAT64 ||
           (type >= TERCEL_BFLOAT16 && type <= TERCEL_FLOAT8E5M2FNUZ) ||
           type == TERCEL_FLOAT4E2M1 || type == TERCEL_FLOAT8E8M0 || type == TERCEL_FLOAT6E2M3 ||
           type == TERCEL_FLOAT6E3M2;
}

bool tc_holds_integers(tercel_type type) {
    return (type >= TERCEL_UINT8 && type <= TERCEL_INT64) || type == TERCEL_UINT32 ||
           type == TERCEL_UINT64 || type == TERCEL_UINT4 || type == TERCEL_INT4 ||
           type == TERCEL_UINT2 || type == TERCEL_INT2;
}

bool tc_holds_numbers(tercel_type type) {
    return tc_holds_floats(type) || tc_holds_integers(type) || type == TERCEL_BOOL;
}

tc_exit tc_array_bytes(tercel_type type, size_t rank, const int64_t *shape, size_t *bytes) {
    size_t total = tc_holds_tensors(type) ? sizeof(void *) : tercel_type_size(type);
    bool overflow = false;
    for (size_t i = 0; i < rank; i++)
        overflow |= shape[i] < 0 || __builtin_mul_overflow(total, (size_t)shape[i], &total);
    *bytes = total;
    if (!overflow && total <= tc_command_limits.tensor_bytes) return TC_EXIT_OK;
    return TC_REFUSE("a %s tensor of shape %s is too large: its size %s%s", tercel_type_name(type),
                     tc_shape_text(rank, shape).text,
                     overflow ? "overflows" : "is past the limit of ",
                     overflow ? "" : tc_bytes_text(tc_command_limits.tensor_bytes).text);
}

tc_array *tc_array_outline(tercel_type type, size_t rank, const int64_t *shape) {
    tc_array *array = tc_zeroed(1, sizeof *array + rank * sizeof *shape);
    if (rank) memcpy(array->shape, shape, rank * sizeof *shape);
    array->view = (tercel_tensor){TERCEL_INIT(tercel_tensor), .type = type, .rank = rank,
                                  .shape = array->shape};
    return array;
}

tc_exit tc_array_new(tercel_type type, size_t rank, const int64_t *shape, size_t extra_bytes,
                     tc_array **array) {
    size_t bytes = 0;
    TC_NEED(tc_array_bytes(type, rank, shape, &bytes));
    void *data = calloc(bytes + extra_bytes + 1, 1);
    if (!data)
        return TC_STOP(TC_EXIT_DEVICE, "out of memory for a tensor of %s",
                       tc_bytes_text(bytes).text);
    *array = tc_array_outline(type, rank, shape);
    (*array)->view.data = (*array)->data = data;
    return TC_EXIT_OK;
}

static tc_exit copy_strings(const tercel_tensor *tensor, tc_array **copy) {
    const tercel_string *from = tensor->data;
    const size_t count = tercel_tensor_count(tensor);
    size_t text_bytes = 0;
    for (size_t i = 0; i < count; i++) text_bytes += from[i].size;
    TC_NEED(tc_array_new(TERCEL_STRING, tensor->rank, tensor->shape, text_bytes, copy));
    tercel_string *to = (*copy)->data;
    char *text = (char *)(to + count);
    for (size_t i = 0; i < count; i++) {
        to[i] = (tercel_string){text, from[i].size};
        if (from[i].size) text = mempcpy(text, from[i].data, from[i].size);
    }
    return TC_EXIT_OK;
}

tc_exit tc_array_copy(const tercel_tensor *tensor, tc_array **copy) {
    if (tensor->type == TERCEL_STRING) return copy_strings(tensor, copy);
    TC_NEED(tc_array_new(tensor->type, tensor->rank, tensor->shape, 0, copy));
    const size_t bytes = tercel_tensor_count(tensor) * tercel_type_size(tensor->type);
    if (bytes) memcpy((*copy)->data, tensor->data, bytes);
    return TC_EXIT_OK;
}

tc_exit tc_array_convert(const tercel_tensor *tensor, tercel_type type, tc_array **converted) {
    tc_array *array = NULL;
    TC_NEED(tc_array_new(type, tensor->rank, tensor->shape, 0, &array));
    const tercel_status status =
        tercel_tensor_count(tensor) ? tercel_tensor_convert(tensor, type, array->data) : TERCEL_OK;
    if (status != TERCEL_OK) {
        tc_array_free(array);
        return TC_REFUSE("%s", tercel_last_error());
    }
    *converted = array;
    return TC_EXIT_OK;
}

void tc_array_free(void *array) {
    tc_array *owner = array;
    if (!owner) return;
    if (tc_holds_tensors(owner->view.type) && owner->data)
        for (int64_t i = 0; i < owner->shape[0]; i++) tc_array_free(((void **)owner->data)[i]);
    free(owner->data);
    free(owner->name);
    free(owner);
}
