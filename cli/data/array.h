/* Tensors that own their memory, and what the commands need to know about element types. */
#pragma once

#include "cli/base/error.h"

typedef struct tc_array {
    tercel_tensor view; /* first, so that a container's elements are arrays too */
    void *data;         /* view.data, writable */
    char *name;         /* as stored in its file, or NULL */
    int64_t shape[];
} tc_array;

/* The bytes of a tensor, unless they overflow or pass the limit. */
tc_exit tc_array_bytes(tercel_type type, size_t rank, const int64_t *shape, size_t *bytes);

/* A type and shape without data. */
tc_array *tc_array_outline(tercel_type type, size_t rank, const int64_t *shape);

/* Zeroed elements, followed by `extra_bytes` for the text of strings. */
tc_exit tc_array_new(tercel_type type, size_t rank, const int64_t *shape, size_t extra_bytes,
                     tc_array **array);

/* Of a tensor, not of a container. */
tc_exit tc_array_copy(const tercel_tensor *tensor, tc_array **copy);
tc_exit tc_array_convert(const tercel_tensor *tensor, tercel_type type, tc_array **converted);

/* Takes a tc_array, or NULL; untyped to suit tc_list_clear(). */
void tc_array_free(void *array);

bool tc_holds_floats(tercel_type type);
bool tc_holds_integers(tercel_type type);
bool tc_holds_numbers(tercel_type type); /* either of those, or bool */
bool tc_holds_tensors(tercel_type type); /* a sequence or a map */
