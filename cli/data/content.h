/* What an input file holds, told from its bytes rather than its name. */
#pragma once

#include "cli/base/memory.h"
#include "cli/data/array.h"
#include "cli/picture/files.h"

typedef struct tc_content {
    tc_picture picture; /* unless it is one, its pixels are NULL */
    tc_list arrays;     /* of tc_array: one from .npy or .pb, any number from .npz */
} tc_content;

/* `port` is the input that the file is for, or NULL. Free the content even after a
 * failure. */
tc_exit tc_content_read(const char *path, const tercel_port *port, tc_content *content);
void tc_content_free(tc_content *content);
