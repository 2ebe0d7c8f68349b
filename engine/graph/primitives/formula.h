/* TC_PRIM_Formula (no reference; only for discrete devices): each element of each output is
 * computed from the node's inputs by that output's program, in one thread or in one team. */
#pragma once

#include "engine/base/tensor.h"

enum {
    TC_FORMULA_LENGTH = 240,
    TC_FORMULA_REGISTERS = 48,
    TC_FORMULA_OPERANDS = 480, /* inputs and outputs; their addresses must fit in 4 KiB */
    TC_FORMULA_TEAM = 32
};

/* A register holds a double if its value's type is a float, and otherwise an int64. These are set
 * at the start, and never written. */
enum {
    TC_REGISTER_ZERO,
    TC_REGISTER_ELEMENT, /* of the output, in row-major order */
    TC_REGISTER_MEMBER,  /* the thread's number in its team */
    TC_FIXED_REGISTERS
};

/* Those before TC_DO_JUMP write the register `target`. */
typedef enum tc_formula_action {
    TC_DO_NUMBER, /* number.bits */
    TC_DO_MOVE,   /* a */
    TC_DO_INDEX,  /* b + a / divisor % size * stride + offset, in unsigned 32-bit arithmetic */
    /* The position that index a names in an axis of size b, as in TC_PRIM_Position, whose
     * `is_length` is the `code`. After a fault it is 0. */
    TC_DO_CHECK,
    TC_DO_LOAD,   /* element a of the operand, which is of `type` */
    TC_DO_SCALAR, /* the tc_scalar_code `code` on a, b and c, cast to `type` */
    TC_DO_OPCODE, /* the tc_opcode `code` on a and b in float32, cast to `type` */
    TC_DO_JOIN,   /* the team's integers a, folded by the tc_scalar_code `code` */
    TC_DO_JUMP,   /* to instruction jump.to, unless a is in [start, start + size) */
    TC_DO_STORE   /* b, as element a of the operand, which is of `type` */
} tc_formula_action;

/* Every member of the union fills it, so that instructions can be compared as bytes. */
typedef struct tc_formula_instruction {
    uint8_t action, code, type;
    uint8_t reals; /* a bit for each of a, b and c that is a double */
    uint8_t target, a, b, c;
    union {
        struct {
            uint32_t divisor, size, stride, offset;
        } index;
        struct {
            int64_t bits, unused;
        } number;
        /* Operands are the inputs and then the outputs. A backend may note a pitch here, as a gap
         * after each `width` elements. */
        struct {
            uint32_t operand, width;
            int64_t gap;
        } access;
        struct {
            float alpha, beta, unused[2];
        } coefficients;
        struct {
            uint32_t to, start, size, unused;
        } jump;
    };
} tc_formula_instruction;

/* The members of a team take the same path, except in a loop that ends in TC_DO_JOIN. */
typedef struct tc_formula {
    tercel_type type;
    tc_shape shape; /* of fewer than 2^31 elements, like every input */
    int length;
    bool has_teams;
    tc_formula_instruction *code;
} tc_formula;

typedef struct tc_formula_params {
    const tc_formula *formulas; /* one for each output */
} tc_formula_params;
