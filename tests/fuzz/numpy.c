/* Reads a .npy or .npz file. Each array that it gives must survive being written and read again. */
#include "cli/data/npy.h"
#include "cli/data/npz.h"
#include "tests/fuzz/text.h"

#include <string.h>

static bool shapes_equal(const tercel_tensor *a, const tercel_tensor *b) {
    return a->rank == b->rank &&
           (a->rank == 0 || memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0);
}

static bool same_elements(const tercel_tensor *a, const tercel_tensor *b) {
    const size_t count = tercel_tensor_count(a);
    if (a->type != TERCEL_STRING)
        return memcmp(a->data, b->data, count * tercel_type_size(a->type)) == 0;
    const tercel_string *x = a->data, *y = b->data;
    for (size_t i = 0; i < count; i++)
        if (x[i].size != y[i].size || memcmp(x[i].data, y[i].data, x[i].size) != 0) return false;
    return true;
}

static void check_and_free(void *argument) {
    tc_array *array = argument, *again;
    char *written;
    size_t size;
    FILE *stream = tc_or_exit(open_memstream(&written, &size));
    FUZZ_CHECK(tc_npy_write(&array->view, stream) == TC_EXIT_OK && fclose(stream) == 0,
               tc_problem());
    FUZZ_CHECK(tc_npy_decode((tc_bytes){(uint8_t *)written, size}, &again) == TC_EXIT_OK,
               tc_problem());
    FUZZ_CHECK(again->view.type == array->view.type && shapes_equal(&again->view, &array->view) &&
                   same_elements(&again->view, &array->view),
               "the array has changed");
    free(written);
    tc_array_free(again);
    tc_array_free(array);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const tc_bytes bytes = {(uint8_t *)data, size};
    tc_list arrays = {0};
    tc_array *array;
    if (tc_bytes_start_with(bytes, TC_NPZ_MAGIC))
        tc_npz_decode(bytes, &arrays);
    else if (tc_npy_decode(bytes, &array) == TC_EXIT_OK)
        tc_list_add(&arrays, array);
    tc_list_clear(&arrays, check_and_free);
    return 0;
}

/* Changes the dictionary of a .npy file of version 1, and its stated length to match. */
static size_t mutate_header(uint8_t *data, size_t size, size_t room) {
    static const char *const words[] = {"f2", "f8",  "i1", "u8",    "b1",    "c16", "S0",   "S3",
                                        "U0", "U2",  "O",  "True",  "False", "0, ", "2, 1", "3L",
                                        "()", "'>'", "[",  "descr", "shape", NULL};
    enum { START = 10, GROWTH = 64 };
    const size_t length = data[8] | (size_t)data[9] << 8;
    if (length > size - START || size + GROWTH > room) return LLVMFuzzerMutate(data, size, room);
    uint8_t *header = data + START;
    const size_t elements = size - START - length;
    memmove(header + length + GROWTH, header + length, elements);
    const size_t changed = fuzz_mutate_text(header, length, length + GROWTH, words);
    memmove(header + changed, header + length + GROWTH, elements);
    data[8] = (uint8_t)changed, data[9] = (uint8_t)(changed >> 8);
    return START + changed + elements;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    fuzz_seed(seed);
    if (size < 16 || fuzz_one_in(3)) return LLVMFuzzerMutate(data, size, room);
    if (data[0] != 'P') return mutate_header(data, size, room);
    return fuzz_mutate_zip(data, size);
}
