/* NumPy's .npz format: a zip archive of .npy files. */
#pragma once

#include "cli/base/file.h"
#include "cli/base/memory.h"
#include "cli/data/array.h"

#define TC_NPZ_MAGIC "PK"

/* Adds each member to `arrays`, as a tc_array named by its key. */
tc_exit tc_npz_decode(tc_bytes bytes, tc_list *arrays);

/* Reads members one at a time, so an archive may be larger than memory. */
typedef struct tc_npz_reader tc_npz_reader;

tc_exit tc_npz_reader_open(const char *path, tc_npz_reader **reader);

/* `*array` is NULL if there is no such key. */
tc_exit tc_npz_read(tc_npz_reader *reader, const char *key, tc_array **array);

/* Takes NULL. */
void tc_npz_reader_close(tc_npz_reader *reader);

/* Tensors go to disk as they are added, so an archive may be larger than memory. */
typedef struct tc_npz_writer tc_npz_writer;

tc_exit tc_npz_open(const char *path, tc_npz_writer **writer);

/* The elements of a container get the keys "key/0", "key/1"; an empty optional is left out. */
tc_exit tc_npz_add(tc_npz_writer *writer, const char *key, const tercel_tensor *tensor);

/* Leaves a draft of the file only if `status` is success. Takes NULL. */
tc_exit tc_npz_close(tc_npz_writer *writer, tc_exit status);
