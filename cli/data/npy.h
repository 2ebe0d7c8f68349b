/* NumPy's .npy format. */
#pragma once

#include "cli/base/file.h"
#include "cli/data/array.h"

#define TC_NPY_MAGIC "\x93NUMPY"

/* Either byte order and either element order. Pickled objects are refused. */
tc_exit tc_npy_decode(tc_bytes bytes, tc_array **array);

/* Types that NumPy lacks are widened, and strings are written as bytes. The caller checks the
 * stream for write errors. */
tc_exit tc_npy_write(const tercel_tensor *tensor, FILE *stream);
