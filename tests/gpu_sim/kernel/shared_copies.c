/* ldmatrix and cp.async, which move chunks of 16 bytes out of and into shared memory. */
#include <string.h>

#include "tests/gpu_sim/kernel/kernel.h"
#include "tests/gpu_sim/kernel/tensor.h"
#include "tests/gpu_sim/runtime/memory.h"

enum { CHUNK = 16, MAX_THREADS = 1024, MOST_COPIES = 256, BANK_CHUNKS = 8 };

static void require_chunk(const void *address, const char *what) {
    if ((uintptr_t)address % CHUNK) sim_fault("%s is not aligned to 16 bytes", what);
    if (!sim_is_shared(address, CHUNK)) sim_fault("%s lies outside shared memory", what);
}

/* ---- ldmatrix -------------------------------------------------------------------------------- */

typedef struct matrix_load {
    unsigned *registers;
    const void *row;
} matrix_load;

/* Lanes that name the very same row are served together. */
static bool has_conflict(void *const *rows) {
    const void *owners[BANK_CHUNKS] = {0};
    for (int r = 0; r < 8; r++) {
        const void *row = ((const matrix_load *)rows[r])->row;
        const void **owner = &owners[(uintptr_t)row / CHUNK % BANK_CHUNKS];
        if (*owner && *owner != row) return true;
        *owner = row;
    }
    return false;
}

static void load_matrices(void *const *lanes, bool transposed) {
    for (int i = 0; i < 4; i++) {
        uint16_t matrix[8][8];
        for (int r = 0; r < 8; r++)
            memcpy(matrix[r], ((matrix_load *)lanes[8 * i + r])->row, CHUNK);
        for (int lane = 0; lane < 32; lane++) {
            const int across = lane / 4, along = lane % 4 * 2;
            const unsigned low = transposed ? matrix[along][across] : matrix[across][along];
            const unsigned high =
                transposed ? matrix[along + 1][across] : matrix[across][along + 1];
            ((matrix_load *)lanes[lane])->registers[i] = low | high << 16;
        }
        sim_count.matrix_loads++;
        sim_count.bank_conflicts += has_conflict(lanes + 8 * i);
    }
}

static void load_plainly(void *const *lanes) {
    load_matrices(lanes, false);
}

static void load_transposed(void *const *lanes) {
    load_matrices(lanes, true);
}

void sim_ldmatrix(unsigned registers[4], const void *row, bool transposed) {
    require_chunk(row, "a row of ldmatrix");
    sim_warp_instruction(transposed ? load_transposed : load_plainly,
                         &(matrix_load){.registers = registers, .row = row});
}

/* ---- cp.async -------------------------------------------------------------------------------- */

typedef struct copy {
    void *target;
    const void *source; /* null for zeros */
    int group;
} copy;

typedef struct copy_queue {
    copy items[MOST_COPIES];
    unsigned first, end;
    int group;
} copy_queue;

static copy_queue queues[MAX_THREADS];

static copy_queue *own_queue(void) {
    if (sim_is_turing()) sim_fault("Turing has no cp.async");
    return &queues[sim_thread()];
}

void sim_start_copy(void *target, const void *source, bool reads) {
    copy_queue *q = own_queue();
    require_chunk(target, "the target of cp.async");
    if ((uintptr_t)source % CHUNK) sim_fault("the source of cp.async is not aligned to 16 bytes");
    if (q->end - q->first == MOST_COPIES) sim_fault("a thread has too many copies under way");
    q->items[q->end++ % MOST_COPIES] = (copy){target, reads ? source : NULL, q->group};
    sim_poison(target, CHUNK);
}

void sim_commit_copies(void) {
    own_queue()->group++;
}

void sim_await_copies(int unfinished_groups) {
    static const char zeros[CHUNK];
    copy_queue *q = own_queue();
    for (; q->first != q->end; q->first++) {
        const copy *c = &q->items[q->first % MOST_COPIES];
        if (c->group >= q->group - unfinished_groups) return;
        memcpy(c->target, c->source ? c->source : zeros, CHUNK);
    }
    q->first = q->end = 0;
    q->group = 0;
}

void sim_check_no_copies(int thread) {
    if (queues[thread].first != queues[thread].end)
        sim_fault("a thread ends without waiting for its copies");
}
