/* The block formats of GGUF files, as DequantizePacked names them. */
#pragma once

#include <stdint.h>

typedef struct tc_block_format {
    const char *name;
    int elements, bytes; /* of one block */
    float (*element)(const uint8_t *block, int index);
} tc_block_format;

/* Ends in a NULL name. */
extern const tc_block_format tc_gguf_formats[];
