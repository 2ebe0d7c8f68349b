/* How the core and libtercel_cuda.so meet. */
#pragma once

#include "engine/backend/backend.h"

/* The library's one symbol. It returns NULL unless `build` is its own TC_BUILD_ID, since the two
 * share the layout of structs and the numbers of operators. It passes `message_buffer` to its copy
 * of tc_message_share(). Of the core, the library has only engine/base and engine/graph/graph.c. */
#define TC_CUDA_ENTRY "tercel_cuda_backend"
typedef tc_open_function *tc_cuda_entry(const char *build, char *(*message_buffer)(void));
