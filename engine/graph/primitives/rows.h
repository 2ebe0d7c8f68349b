/* TC_PRIM_Rows (no reference; only offered): an island of light nodes, as scalar programs.
 *
 * Each output is divided into sections. A section is a grid of rows, with up to TC_ROW_AXES axes,
 * and a program that gives all of one row's elements, its columns. Only loads and stores depend on
 * the row, so whatever the island's nodes merely moved costs nothing.
 *
 * Inputs are floats, uint8 or int8, outputs are floats, and the arithmetic is float32. */
#pragma once

#include "engine/graph/primitives/primitives.h"

enum {
    TC_ROW_AXES = 6,
    TC_ROW_OPERANDS = 6,
    TC_ROWS_OUTPUTS = 8,
    TC_ROWS_SECTIONS = 16,
};

/* One element of a dense tensor for each row: row (i, j, ...) has the element
 * offset + i * strides[0] + j * strides[1] + ... Strides past the section's rank are 0.
 *
 * The position along the tensor's last axis is such a sum too, so the same holds with a pitch. */
typedef struct tc_access {
    int64_t offset, strides[TC_ROW_AXES];
} tc_access;

typedef enum tc_scalar_kind {
    TC_SCALAR_NUMBER,
    TC_SCALAR_LOAD,
    TC_SCALAR_ROUND, /* its operand, rounded to float16 */
    TC_SCALAR_APPLY
} tc_scalar_kind;

/* One value of a row's program. Its operands are earlier ones. */
typedef struct tc_scalar {
    tc_scalar_kind kind;
    float number;

    int input; /* of the node, for a load */
    tc_access access;

    tc_activation operation; /* any opcode; only a sum or an extreme has more than two operands */
    int operand_count, operands[TC_ROW_OPERANDS];
} tc_scalar;

typedef struct tc_column {
    int64_t offset; /* in the output, for the first row */
    int scalar;
} tc_column;

typedef struct tc_section {
    int output;
    tc_shape rows;                /* no axis has size 1 */
    int64_t strides[TC_ROW_AXES]; /* of the output */
    const tc_scalar *scalars;     /* some may lead to no column */
    const tc_column *columns;
    int scalar_count, column_count;
} tc_section;

typedef struct tc_rows_params {
    int section_count;
    tc_section sections[TC_ROWS_SECTIONS];
    tc_tensor outputs[TC_ROWS_OUTPUTS]; /* their types and shapes */
} tc_rows_params;
