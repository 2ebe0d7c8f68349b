/* Runs the programs of TC_PRIM_Rows. A block takes a tile of 4 * Q rows of one section:
 *
 *     for each (load, group of columns, quad)        global memory -> slots
 *     barrier
 *     for each level
 *         for each (chain, quad)                     slots -> registers -> one slot
 *         barrier
 *     for each (store, group of columns, quad)       slots -> global memory
 *
 * Each of those loops is spread over the block's threads. The chains of a level are independent,
 * and a slot is written again only in a later level than its last read.
 *
 * Shared memory holds the section's program, and then the slots. A slot is one scalar for all rows
 * of the tile, as Q float4. Quad q is the rows q, q + Q, q + 2Q and q + 3Q, so that neighbouring
 * threads have neighbouring rows, and each instruction is decoded once for four of them. */
#include "cuda/kernels/rows.h"

#include "cuda/kernels/opcodes.cuh"

namespace {

static_assert(sizeof(tc_rows_instruction) == TC_ROWS_WORD && sizeof(tc_rows_arguments) <= 4096);

using quad = float[TC_QUAD];

struct tile {
    const tc_rows_tiling &section;
    uint32_t first_row;
    int quads;
    const uint4 *program;
    const uint16_t *table;
    float4 *slots;

    __device__ void read(int place, quad &v) const {
        const float4 word = slots[place];
        v[0] = word.x, v[1] = word.y, v[2] = word.z, v[3] = word.w;
    }

    __device__ void write(int place, const quad &v) const {
        slots[place] = make_float4(v[0], v[1], v[2], v[3]);
    }

    __device__ tc_rows_instruction instruction(int index) const {
        const uint4 word = program[index];
        tc_rows_instruction decoded;
        memcpy(&decoded, &word, sizeof word);
        return decoded;
    }
};

/* ---- Loads and stores ------------------------------------------------------------------------ */

/* One thread's part of a transfer. Rows past the section's end stand for its last one. */
struct item {
    int quad, group;
    int64_t offsets[TC_QUAD];
    bool exists[TC_QUAD];
};

__device__ item locate(const tile &t, const tc_rows_transfer &transfer, unsigned number) {
    const tc_rows_tiling &s = t.section;
    item mine;
    mine.quad = transfer.along_columns ? number / transfer.groups : number & (t.quads - 1);
    mine.group = transfer.along_columns ? number % transfer.groups : number >> s.log_quads;
    uint32_t rows[TC_QUAD];
    TC_UNROLL
    for (int r = 0; r < TC_QUAD; r++) {
        const uint32_t row = t.first_row + mine.quad + r * t.quads;
        mine.exists[r] = row < s.rows;
        rows[r] = mine.exists[r] ? row : s.rows - 1;
        mine.offsets[r] = 0;
    }
    TC_KEEP_LOOP
    for (int axis = s.rank - 1; axis > 0; axis--) {
        TC_UNROLL
        for (int r = 0; r < TC_QUAD; r++) {
            mine.offsets[r] += rows[r] % s.dims[axis] * transfer.strides[axis];
            rows[r] /= s.dims[axis];
        }
    }
    TC_UNROLL
    for (int r = 0; r < TC_QUAD; r++) mine.offsets[r] += rows[r] * transfer.strides[0];
    return mine;
}

/* Items are numbered through all the transfers, so that their reads are in flight together. */
template <typename Move>
__device__ void for_each_item(const tile &t, const tc_rows_transfer *transfer,
                              const tc_rows_transfer *end, Move move) {
    for (int number = threadIdx.x, begin = 0; transfer < end; transfer++) {
        TC_KEEP_LOOP
        for (; number < transfer->end; number += TC_ROWS_THREADS)
            if (number - begin < transfer->groups * t.quads)
                move(*transfer, locate(t, *transfer, number - begin));
        begin = transfer->end;
    }
}

template <typename T>
__device__ void load_vectors(const tile &t, const tc_rows_transfer &from, const item &mine) {
    constexpr int N = TC_ROWS_WORD / sizeof(T);
    const T *data = static_cast<const T *>(from.data) + mine.group * N;
    float v[TC_QUAD][N];
    TC_UNROLL
    for (int r = 0; r < TC_QUAD; r++) tc_load_floats(data + mine.offsets[r], v[r]);
    TC_UNROLL
    for (int c = 0; c < N; c++)
        t.write(tc_slot_place(from.first + mine.group * N + c, t.quads) + mine.quad,
                {v[0][c], v[1][c], v[2][c], v[3][c]});
}

/* The groups' columns are interleaved, so that neighbouring threads have neighbouring ones. */
template <typename T>
__device__ void load_scalars(const tile &t, const tc_rows_transfer &from, const item &mine) {
    T v[TC_SCALAR_COLUMNS][TC_QUAD] = {};
    TC_UNROLL
    for (int c = 0; c < TC_SCALAR_COLUMNS; c++) {
        const int column = mine.group + c * from.groups;
        if (column >= from.columns) continue;
        const T *data = static_cast<const T *>(from.data) + column * from.step;
        TC_UNROLL
        for (int r = 0; r < TC_QUAD; r++) v[c][r] = data[mine.offsets[r]];
    }
    TC_UNROLL
    for (int c = 0; c < TC_SCALAR_COLUMNS; c++) {
        const int column = mine.group + c * from.groups;
        if (column >= from.columns) continue;
        t.write(tc_slot_place(from.first + column, t.quads) + mine.quad,
                {tc_to_float(v[c][0]), tc_to_float(v[c][1]), tc_to_float(v[c][2]),
                 tc_to_float(v[c][3])});
    }
}

__device__ void load(const tile &t, const tc_rows_transfer &from, const item &mine) {
    switch (from.type) {
    case TERCEL_FLOAT32:
        return from.has_vectors ? load_vectors<float>(t, from, mine)
                                : load_scalars<float>(t, from, mine);
    case TERCEL_FLOAT16:
        return from.has_vectors ? load_vectors<__half>(t, from, mine)
                                : load_scalars<__half>(t, from, mine);
    case TERCEL_UINT8: return load_scalars<uint8_t>(t, from, mine);
    default: return load_scalars<int8_t>(t, from, mine);
    }
}

template <typename T>
__device__ void store_vectors(const tile &t, const tc_rows_transfer &to, const item &mine,
                              int *overflow) {
    constexpr int N = TC_ROWS_WORD / sizeof(T);
    quad v[N];
    TC_UNROLL
    for (int c = 0; c < N; c++) t.read(t.table[to.first + mine.group * N + c] + mine.quad, v[c]);
    TC_UNROLL
    for (int r = 0; r < TC_QUAD; r++) {
        float row[N];
        TC_UNROLL
        for (int c = 0; c < N; c++) row[c] = v[c][r];
        tc_watch_range(row, overflow);
        if (mine.exists[r])
            tc_store_floats(static_cast<T *>(to.data) + mine.offsets[r] + mine.group * N, row);
    }
}

template <typename T>
__device__ void store_scalars(const tile &t, const tc_rows_transfer &to, const item &mine,
                              int *overflow) {
    TC_KEEP_LOOP
    for (int column = mine.group; column < to.columns; column += to.groups) {
        T *data = static_cast<T *>(to.data) + column * to.step;
        quad v;
        t.read(t.table[to.first + column] + mine.quad, v);
        tc_watch_range(v, overflow);
        TC_UNROLL
        for (int r = 0; r < TC_QUAD; r++)
            if (mine.exists[r]) data[mine.offsets[r]] = tc_from_float<T>(v[r]);
    }
}

__device__ void store(const tile &t, const tc_rows_transfer &to, const item &mine, int *overflow) {
    if (to.type == TERCEL_FLOAT32)
        return to.has_vectors ? store_vectors<float>(t, to, mine, nullptr)
                              : store_scalars<float>(t, to, mine, nullptr);
    int *flag = to.rounds ? overflow : nullptr;
    return to.has_vectors ? store_vectors<__half>(t, to, mine, flag)
                          : store_scalars<__half>(t, to, mine, flag);
}

/* ---- Arithmetic ------------------------------------------------------------------------------ */

template <typename Function>
__device__ void fold(const tile &t, const tc_rows_instruction &step, int q, quad &a,
                     Function function) {
    TC_UNROLL
    for (int k = 1; k < TC_ROW_OPERANDS; k++) {
        if (k > 2 && k >= (step.flags & TC_ROWS_OPERANDS)) continue;
        quad b;
        t.read((k == 1 ? step.b : step.more[k - 2]) + q, b);
        tc_combine(a, b, function);
    }
}

__device__ void execute(const tile &t, const tc_rows_instruction &step, int q, quad &a,
                        int *overflow) {
    const int operands = step.flags & TC_ROWS_OPERANDS;
    if (operands > 2) {
        if (step.code == TC_ADD) return fold(t, step, q, a, [](float x, float y) { return x + y; });
        if (step.code == TC_MAXIMUM)
            return fold(t, step, q, a, [](float x, float y) { return tc_maximum(x, y); });
        return fold(t, step, q, a, [](float x, float y) { return tc_minimum(x, y); });
    }
    const float number = step.numbers[0];
    if (step.code == TC_ROWS_NUMBER) return tc_map(a, [=](float) { return number; });
    if (step.code == TC_ROWS_ROUND) {
        tc_watch_range(a, overflow);
        return tc_map(a, [](float x) { return tc_to_float(tc_from_float<__half>(x)); });
    }
    quad b = {number, number, number, number};
    if (operands == 2 && !(step.flags & TC_ROWS_BY_NUMBER)) t.read(step.b + q, b);
    if (step.flags & TC_ROWS_SWAPPED) {
        TC_UNROLL
        for (int r = 0; r < TC_QUAD; r++) {
            const float left = b[r];
            b[r] = a[r];
            a[r] = left;
        }
    }
    tc_apply({tc_opcode(step.code), number, step.numbers[1]}, a, b);
}

__device__ void run_chain(const tile &t, int chain, int q, int *overflow) {
    tc_rows_instruction step = t.instruction(chain);
    quad a = {};
    if (step.code != TC_ROWS_NUMBER) t.read(step.a + q, a);
    TC_KEEP_LOOP
    for (;; step = t.instruction(step.target)) {
        execute(t, step, q, a, overflow);
        if (!(step.flags & TC_ROWS_GOES_ON)) break;
    }
    t.write(step.target + q, a);
}

__device__ void run_levels(const tile &t, int *overflow) {
    const int shift = t.section.log_quads;
    for (int level = 0, begin = 0; level < t.section.levels; level++) {
        const int end = t.table[level] << shift;
        TC_KEEP_LOOP
        for (int number = begin + threadIdx.x; number < end; number += TC_ROWS_THREADS)
            run_chain(t, number >> shift, number & (t.quads - 1), overflow);
        begin = end;
        __syncthreads();
    }
}

/* The program's first words wait in registers, so that they and the data are read in one trip. */
__device__ void load_tile(const tile &t, const tc_rows_arguments &args, uint4 *shared) {
    constexpr int AHEAD = 2;
    const tc_rows_tiling &s = t.section;
    const uint4 *program = static_cast<const uint4 *>(args.programs) + s.program;
    uint4 words[AHEAD] = {};
    TC_UNROLL
    for (int k = 0; k < AHEAD; k++) {
        const int word = k * TC_ROWS_THREADS + threadIdx.x;
        if (word < s.words) words[k] = program[word];
    }
    for_each_item(t, args.transfers + s.loads, args.transfers + s.stores,
                  [&](const tc_rows_transfer &from, const item &mine) { load(t, from, mine); });
    TC_UNROLL
    for (int k = 0; k < AHEAD; k++) {
        const int word = k * TC_ROWS_THREADS + threadIdx.x;
        if (word < s.words) shared[word] = words[k];
    }
    for (int word = AHEAD * TC_ROWS_THREADS + threadIdx.x; word < s.words; word += TC_ROWS_THREADS)
        shared[word] = program[word];
}

__global__ void run_rows(const __grid_constant__ tc_rows_arguments args) {
    tc_await_earlier_kernels();
    int index = 0;
    while (blockIdx.x >= args.sections[index].end_block) index++;
    const tc_rows_tiling &s = args.sections[index];
    const uint32_t block = blockIdx.x - (index ? args.sections[index - 1].end_block : 0);
    uint4 *shared = tc_dynamic_shared<uint4>();
    const tile t = {s,
                    block * TC_QUAD << s.log_quads,
                    1 << s.log_quads,
                    shared,
                    reinterpret_cast<const uint16_t *>(shared + s.instructions),
                    reinterpret_cast<float4 *>(shared + s.words)};
    load_tile(t, args, shared);
    __syncthreads();
    run_levels(t, args.overflow);
    for_each_item(
        t, args.transfers + s.stores, args.transfers + s.end,
        [&](const tc_rows_transfer &to, const item &mine) { store(t, to, mine, args.overflow); });
}

} // namespace

cudaError_t tc_launch_rows(const tc_rows_arguments *arguments, uint32_t blocks, size_t shared_bytes,
                           cudaStream_t stream) {
    return tc_launch(run_rows, {dim3(blocks), dim3(TC_ROWS_THREADS), shared_bytes}, stream,
                     *arguments);
}
