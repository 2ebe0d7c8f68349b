/* What the kernel for TC_PRIM_Rows is given. rows.cu says how it works. */
#pragma once

#include "engine/graph/primitives/rows.h"

#include <cuda_runtime_api.h>

#ifdef __CUDACC__
#define TC_ON_BOTH_SIDES __host__ __device__
#else
#define TC_ON_BOTH_SIDES
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum {
    TC_ROWS_THREADS = 256,
    TC_ROWS_RANK = 4,       /* row axes, once those that are contiguous have been merged */
    TC_ROWS_TRANSFERS = 48, /* as many as a kernel's 4 KiB of arguments hold */
    TC_QUAD = 4,            /* rows that a thread works on at once */
    TC_ROWS_WORD = 16,      /* bytes of an instruction, of a quad of floats, and of a vector */
    TC_SCALAR_COLUMNS = 4   /* that a thread moves at once where there are no vectors */
};

/* Where a slot's quads begin, in words. The padding keeps eight threads in different banks, whether
 * they take one slot each or 2, 4 or 8 adjacent ones. */
static inline TC_ON_BOTH_SIDES int tc_slot_place(int slot, int quads) {
    return slot * (quads | 1) + slot / 8;
}

/* Besides the opcodes. */
enum { TC_ROWS_ROUND = TC_OPCODE_COUNT, TC_ROWS_NUMBER };

/* An instruction's flags. Its first operand is the running result. */
enum {
    TC_ROWS_OPERANDS = 7,       /* the bits of their count */
    TC_ROWS_BY_NUMBER = 1 << 3, /* the second operand is numbers[0] */
    TC_ROWS_SWAPPED = 1 << 4,   /* and goes on the left */
    TC_ROWS_GOES_ON = 1 << 5    /* `target` is the chain's next instruction, not a slot's place */
};

typedef struct tc_rows_instruction {
    uint8_t code, flags;
    uint16_t target;
    uint16_t a, b; /* places of slots; only a chain's first instruction reads `a` */
    union {
        float numbers[2];
        uint16_t more[TC_ROW_OPERANDS - 2];
    };
} tc_rows_instruction;

/* Evenly spaced columns of one tensor, which go to or come from slots. */
typedef struct tc_rows_transfer {
    void *data;                          /* the first row's first column */
    int64_t strides[TC_ROWS_RANK], step; /* in elements, along the row axes and the columns */
    uint16_t columns, groups;            /* a thread moves one group of columns, for one quad */
    uint16_t first;                      /* a load's slot, or a store's entry in the table */
    uint16_t end;                        /* of its items; the next begins with the next warp */
    uint8_t type;
    bool has_vectors;
    bool along_columns; /* neighbouring threads take neighbouring groups, rather than quads */
    bool rounds;        /* a store that makes float16 of what was not */
} tc_rows_transfer;

/* A section. Its program is its instructions and then a table of uint16_t: the end of each level's
 * chains, and the place of each column's slot. */
typedef struct tc_rows_tiling {
    uint32_t end_block, rows, dims[TC_ROWS_RANK];
    uint32_t program; /* where that begins, in words */
    uint16_t words, instructions, levels;
    uint8_t rank, log_quads;
    uint8_t loads, stores, end; /* in `transfers` */
} tc_rows_tiling;

typedef struct tc_rows_arguments {
    const void *programs;
    int *overflow;
    tc_rows_tiling sections[TC_ROWS_SECTIONS];
    tc_rows_transfer transfers[TC_ROWS_TRANSFERS];
} tc_rows_arguments;

cudaError_t tc_launch_rows(const tc_rows_arguments *arguments, uint32_t blocks, size_t shared_bytes,
                           cudaStream_t stream);

#ifdef __cplusplus
}
#endif
