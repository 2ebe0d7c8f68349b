/* TC_PRIM_Elementwise. Memory is passed over once, and dispatching an instruction costs little.
 *
 *   for each block of 512 elements    shared among the threads
 *     for each input                  read where it lies, or gathered into a register
 *     for each instruction            a register is one block, and all of them stay in L1
 *       for each vector of the block */
#include "engine/cpu/kernels/integer/bytes.h"
#include "engine/cpu/kernels/opcodes.h"
#include "engine/cpu/kernels/workspace.h"

enum {
    BLOCK = 512,
    NARROW = 4,
    OPERANDS = TC_PROGRAM_INPUTS + 1,
    REGISTERS = TC_PROGRAM_INPUTS + TC_PROGRAM_LENGTH
};

/* The output as planes of rows, in blocks of either part of a row or several whole ones. */
typedef struct walk {
    tc_shape shape;                         /* of rank 2 or more */
    int64_t strides[OPERANDS][TC_MAX_RANK]; /* the inputs', then the output's */
    int64_t block_rows, block_width, blocks_down, blocks_across, block_count;
    double block_cost;
} walk;

typedef struct block {
    int64_t rows, width, offsets[OPERANDS];
} block;

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    return node->outputs[0]->tensor.type == TERCEL_FLOAT32;
}

static void lay_out_axes(const tc_operands *o, walk *w) {
    w->shape = o->outputs[0]->shape;
    for (size_t i = 0; i <= o->input_count; i++)
        tc_broadcast_strides(i < o->input_count ? o->inputs[i] : o->outputs[0], &w->shape,
                             w->strides[i]);
    tc_merge_axes(&w->shape, w->strides, o->input_count + 1);
    if (w->shape.rank > 1) return;
    w->shape = TC_SHAPE(1, w->shape.dims[0]);
    for (size_t i = 0; i <= o->input_count; i++) w->strides[i][1] = w->strides[i][0];
}

static void lay_out_blocks(const tc_operands *o, walk *w) {
    const tc_program *program = o->params;
    lay_out_axes(o, w);
    const int64_t rows = w->shape.dims[w->shape.rank - 2], width = tc_shape_last(&w->shape);
    w->block_width = TC_MIN(width, BLOCK);
    w->block_rows = TC_MIN(rows, BLOCK / w->block_width);
    w->blocks_across = tc_divide_up(width, w->block_width);
    w->blocks_down = tc_divide_up(rows, w->block_rows);
    w->block_count =
        tc_shape_span(&w->shape, 0, w->shape.rank - 2) * w->blocks_down * w->blocks_across;
    w->block_cost = 0;
    for (int i = 0; i < program->length; i++)
        w->block_cost +=
            tc_opcode_cost(program->code[i].code) * (double)(w->block_rows * w->block_width);
}

static tc_status prepare(tc_setup *setup) {
    walk *w;
    TC_NEW(w, setup->pool, 1);
    lay_out_blocks(&setup->operands, w);
    setup->state = w;
    tc_add_scratch(setup, REGISTERS * BLOCK);
    return TERCEL_OK;
}

static block locate(const walk *w, size_t operands, int64_t number) {
    const int rank = w->shape.rank;
    int64_t index[TC_MAX_RANK];
    index[rank - 1] = number % w->blocks_across * w->block_width;
    number /= w->blocks_across;
    index[rank - 2] = number % w->blocks_down * w->block_rows;
    number /= w->blocks_down;
    for (int axis = rank - 3; axis >= 0; number /= w->shape.dims[axis--])
        index[axis] = number % w->shape.dims[axis];
    block b = {TC_MIN(w->block_rows, w->shape.dims[rank - 2] - index[rank - 2]),
               TC_MIN(w->block_width, w->shape.dims[rank - 1] - index[rank - 1])};
    for (size_t i = 0; i < operands; i++)
        b.offsets[i] = tc_index_offset(rank, index, w->strides[i]);
    return b;
}

static void widen_levels(const uint8_t *levels, uint8_t flip, float *target, int64_t count) {
    for (int64_t i = 0; i < count; i += TC_LANES)
        tc_store_some(target + i,
                      tc_to_floats((tc_load_levels(levels + i, count - i) ^ flip) - flip),
                      count - i);
}

static void gather_row(const tc_tensor *x, int64_t offset, int64_t step, float *target,
                       int64_t count) {
    const float *floats = (const float *)x->data + (x->type == TERCEL_FLOAT32 ? offset : 0);
    if (x->type == TERCEL_FLOAT32 && step == 1)
        tc_copy_floats(target, floats, count);
    else if (x->type == TERCEL_FLOAT32 && step == 0)
        for (int64_t i = 0; i < count; i += TC_LANES)
            tc_store_some(target + i, tc_splat(*floats), count - i);
    else if ((x->type == TERCEL_UINT8 || x->type == TERCEL_INT8) && step == 1)
        widen_levels((const uint8_t *)x->data + offset, tc_sign_flip(x->type), target, count);
    else if (x->type == TERCEL_UINT8)
        for (int64_t i = 0; i < count; i++)
            target[i] = ((const uint8_t *)x->data)[offset + i * step];
    else if (x->type == TERCEL_INT8)
        for (int64_t i = 0; i < count; i++)
            target[i] = ((const int8_t *)x->data)[offset + i * step];
    else
        for (int64_t i = 0; i < count; i++) target[i] = (float)tc_real_at(x, offset + i * step);
}

/* Rows of a few floats, such as boxes, are moved a column at a time. */
static void move_columns(const float *source, const int64_t *from, float *target, const int64_t *to,
                         const block *b) {
    const int64_t from_down = from[0], to_down = to[0];
    for (int64_t c = 0; c < b->width; c++, source += from[1], target += to[1])
        _Pragma("GCC unroll 4") for (int64_t r = 0; r < b->rows; r++) target[r * to_down] =
            source[r * from_down];
}

static void scatter_rows(const float *source, const block *b, float *target, const int64_t *steps) {
    if (b->width <= NARROW || steps[1] != 1)
        move_columns(source, (int64_t[]){b->width, 1}, target, steps, b);
    else
        for (int64_t r = 0; r < b->rows; r++)
            tc_copy_floats(target + r * steps[0], source + r * b->width, b->width);
}

/* `steps` are an operand's strides along the last two axes. */
static bool is_contiguous(const block *b, const int64_t *steps) {
    return steps[1] == 1 && (b->rows == 1 || steps[0] == b->width);
}

/* What an input's register holds, so that a broadcast one is not gathered again for every block. */
typedef struct gathered {
    int64_t offset, count;
} gathered;

static const float *fetch(const tc_tensor *x, const block *b, int64_t offset, const int64_t *steps,
                          float *buffer, gathered *held) {
    if (x->type == TERCEL_FLOAT32 && is_contiguous(b, steps))
        return (const float *)x->data + offset;
    if (held->offset == offset && held->count >= b->rows * b->width) return buffer;
    if (is_contiguous(b, steps))
        gather_row(x, offset, 1, buffer, b->rows * b->width);
    else if (x->type == TERCEL_FLOAT32 && b->width <= NARROW)
        move_columns((const float *)x->data + offset, steps, buffer, (int64_t[]){b->width, 1}, b);
    else
        for (int64_t r = 0; r < b->rows; r++)
            gather_row(x, offset + r * steps[0], steps[1], buffer + r * b->width, b->width);
    *held = (gathered){offset, b->rows * b->width};
    return buffer;
}

static void interpret(const tc_program *program, const float **values, float *registers,
                      float *result, int64_t count) {
    for (int i = 0; i < program->length; i++) {
        const tc_instruction *step = &program->code[i];
        float *y = i == program->length - 1 ? result : registers + (TC_PROGRAM_INPUTS + i) * BLOCK;
        if (tc_opcode_is_binary(step->code))
            tc_apply_binary(step->code, values[step->a], values[step->b], y, count);
        else
            tc_apply_unary((tc_activation){step->code, step->alpha, step->beta}, values[step->a], y,
                           count);
        values[TC_PROGRAM_INPUTS + i] = y;
    }
}

static void run_blocks(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const tc_launch *launch = argument;
    const tc_operands *o = &launch->operands;
    const walk *w = launch->state;
    const size_t out = o->input_count;
    const int down = w->shape.rank - 2;
    float *registers = tc_scratch_at(launch, thread, 0);
    float *staged = registers + (REGISTERS - 1) * BLOCK;
    const float *values[REGISTERS] = {0};
    gathered held[TC_PROGRAM_INPUTS] = {0};
    for (int64_t number = begin; number < end; number++) {
        const block b = locate(w, out + 1, number);
        for (size_t i = 0; i < out; i++)
            values[i] = fetch(o->inputs[i], &b, b.offsets[i], &w->strides[i][down],
                              registers + i * BLOCK, &held[i]);
        float *y = (float *)o->outputs[0]->data + b.offsets[out];
        const bool direct = is_contiguous(&b, &w->strides[out][down]);
        interpret(o->params, values, registers, direct ? y : staged, b.rows * b.width);
        if (!direct) scatter_rows(staged, &b, y, &w->strides[out][down]);
    }
}

static tc_status run(const tc_launch *launch) {
    tc_launch live = *launch;
    walk fewer;
    if (launch->operands.node->live.factor) {
        lay_out_blocks(&launch->operands, &fewer);
        live.state = &fewer;
    }
    const walk *w = live.state;
    tc_parallel(launch->queue, w->block_count, 100 + w->block_cost, run_blocks, &live);
    return TERCEL_OK;
}

TC_CPU_KERNELS(elementwise,
               TC_KERNEL(TC_PRIM_Elementwise, "elementwise",
                         .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_SKIPS_PADDING,
                         .supports = supports, .prepare = prepare, .run = run));
