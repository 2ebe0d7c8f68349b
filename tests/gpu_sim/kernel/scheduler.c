/* Runs a grid: one block at a time, and each thread as far as it can go before the next starts,
 * which is what exposes a missing barrier. A fiber runs thread after thread in a plain loop, and is
 * left behind only by a thread that waits. So a kernel that never waits switches no stacks. */
#include <string.h>
#include <sys/mman.h>

#include "tests/gpu_sim/kernel/fiber.h"
#include "tests/gpu_sim/kernel/kernel.h"
#include "tests/gpu_sim/kernel/tensor.h"
#include "tests/gpu_sim/runtime/crash.h"
#include "tests/gpu_sim/runtime/memory.h"

enum { WARP = 32, MAX_THREADS = 1024, MAX_SHARED_BYTES = 256 << 10 };

typedef struct waiter {
    sim_fiber *fiber;
    sim_collective kind;
    unsigned mask;
    int source;
    uint64_t value, result;
    void (*execute)(void *const *lanes);
} waiter;

/* Threads are known by their linear index in the block. */
static struct {
    const sim_kernel *kernel;
    size_t shared_bytes;
    bool uses_tensor_cores;
    int64_t block_count, blocks_started, block, block_step;
    int thread_count, thread_order[MAX_THREADS], lane_order[WARP];
    uint3 thread_index[MAX_THREADS];
} grid;

static struct {
    int started, unfinished, running, rotation;
    unsigned exited[MAX_THREADS / WARP], in_collective[MAX_THREADS / WARP];
    bool has_awaited[MAX_THREADS];
    int at_barrier, votes, last_votes, barrier_line;
    const char *barrier_file;
    /* A stack, so that a warp released from a collective runs ahead of the others. */
    int ready[MAX_THREADS], ready_count;
} block;

sim_place sim_here;
static waiter waiters[MAX_THREADS];
static void *lane_operands[MAX_THREADS];
static sim_fiber host, *current, *idle[MAX_THREADS];
static int idle_count;

#define KERNEL_FAULT(format, ...)                                                                  \
    sim_fault(format ", in block %lld of %s", __VA_ARGS__, (long long)grid.block,                  \
              sim_locate_code(grid.kernel->function))

static void run_threads(void);

static void switch_to(sim_fiber *next) {
    sim_fiber *previous = current;
    current = next;
    if (next != previous) sim_fiber_switch(previous, next);
}

static sim_fiber *take_idle_fiber(void) {
    return idle_count > 0 ? idle[--idle_count] : sim_fiber_create(run_threads);
}

static int thread_in_turn(int turn) {
    const int place = turn + block.rotation;
    return grid.thread_order[place < grid.thread_count ? place : place - grid.thread_count];
}

static void become(int thread) {
    block.running = thread;
    sim_here.thread = grid.thread_index[thread];
}

static sim_fiber *take_ready_thread(void) {
    become(block.ready[--block.ready_count]);
    return waiters[block.running].fiber;
}

static _Noreturn void report_deadlock(void) {
    KERNEL_FAULT("deadlock: %d threads wait at a barrier and %d for lanes that never come",
                 block.at_barrier, block.unfinished - block.at_barrier);
}

/* Returns when the running thread's turn has come again. */
static void suspend(void) {
    waiters[block.running].fiber = current;
    if (block.ready_count == 0 && block.started == grid.thread_count) report_deadlock();
    switch_to(block.ready_count > 0 ? take_ready_thread() : take_idle_fiber());
}

/* Threads that have exited count as arrived, as on the hardware. */
static void release_barrier_if_full(void) {
    if (block.at_barrier < block.unfinished) return;
    for (int i = grid.thread_count; i-- > 0;) {
        const int thread = thread_in_turn(i);
        if (!(block.exited[thread / WARP] >> thread % WARP & 1))
            block.ready[block.ready_count++] = thread;
    }
    block.last_votes = block.votes;
    block.at_barrier = block.votes = 0;
}

int sim_barrier(int vote, const char *file, int line) {
    if (block.at_barrier++ > 0 && line != block.barrier_line)
        KERNEL_FAULT("threads wait at different barriers, %s:%d and %s:%d", block.barrier_file,
                     block.barrier_line, file, line);
    block.barrier_file = file;
    block.barrier_line = line;
    block.votes += vote != 0;
    release_barrier_if_full();
    suspend();
    return block.last_votes;
}

static unsigned lanes_with(const waiter *lanes, unsigned present, uint64_t value) {
    unsigned found = 0;
    for (int lane = 0; lane < WARP; lane++) found |= (unsigned)(lanes[lane].value == value) << lane;
    return found & present;
}

static uint64_t result_for(const waiter *lanes, unsigned present, const waiter *lane) {
    if (lane->kind == SIM_MATCH) return lanes_with(lanes, present, lane->value);
    if (present >> lane->source & 1) return lanes[lane->source].value;
    uint64_t undefined;
    sim_poison(&undefined, sizeof undefined);
    return undefined;
}

static void release_lanes_if_full(int warp, const waiter *one) {
    waiter *lanes = &waiters[warp * WARP];
    const unsigned present = one->mask & ~block.exited[warp];
    if (one->kind == SIM_INSTRUCTION) return;
    if (present & ~block.in_collective[warp]) return;
    for (int lane = 0; lane < WARP; lane++)
        if (present >> lane & 1 && (lanes[lane].mask != one->mask || lanes[lane].kind != one->kind))
            return;
    const unsigned ballot = one->kind == SIM_BALLOT ? lanes_with(lanes, present, 1) : 0;
    for (int i = WARP; i-- > 0;) {
        const int lane = grid.lane_order[i];
        if (!(present >> lane & 1)) continue;
        lanes[lane].result =
            one->kind == SIM_BALLOT ? ballot : result_for(lanes, present, &lanes[lane]);
        block.ready[block.ready_count++] = warp * WARP + lane;
    }
    block.in_collective[warp] &= ~present;
}

int sim_thread(void) {
    return block.running;
}

int sim_lane(void) {
    return block.running % WARP;
}

uint64_t sim_warp_collective(sim_collective kind, unsigned mask, uint64_t value, int source) {
    const int warp = block.running / WARP, lane = sim_lane();
    if (!(mask >> lane & 1)) KERNEL_FAULT("lane %d is not in its own mask, %#x", lane, mask);
    waiter *self = &waiters[block.running];
    *self = (waiter){.kind = kind, .mask = mask, .source = source, .value = value};
    block.in_collective[warp] |= 1u << lane;
    release_lanes_if_full(warp, self);
    suspend();
    return self->result;
}

static void execute_if_full(int warp, void (*execute)(void *const *lanes)) {
    if (block.in_collective[warp] != ~0u) return;
    for (int lane = 0; lane < WARP; lane++)
        if (waiters[warp * WARP + lane].execute != execute) return;
    execute(&lane_operands[warp * WARP]);
    for (int i = WARP; i-- > 0;)
        block.ready[block.ready_count++] = warp * WARP + grid.lane_order[i];
    block.in_collective[warp] = 0;
}

/* A warp that lacks a lane, or whose lanes are at different instructions, ends in a deadlock. */
void sim_warp_instruction(void (*execute)(void *const *lanes), void *operands) {
    const int warp = block.running / WARP;
    waiters[block.running].kind = SIM_INSTRUCTION;
    waiters[block.running].execute = execute;
    lane_operands[block.running] = operands;
    block.in_collective[warp] |= 1u << sim_lane();
    execute_if_full(warp, execute);
    suspend();
}

static bool lies_in(const char *start, size_t bytes, const char *first, const char *end) {
    return start >= first && start + bytes <= end;
}

bool sim_is_shared(const void *start, size_t bytes) {
    const char *dynamic = sim_here.dynamic_shared;
    return lies_in(start, bytes, dynamic, dynamic + grid.shared_bytes) ||
           lies_in(start, bytes, grid.kernel->shared_start, grid.kernel->shared_end);
}

void sim_note_tensor_cores(void) {
    grid.uses_tensor_cores = true;
}

void sim_await_kernels(void) {
    block.has_awaited[block.running] = true;
}

static void finish_thread(int thread) {
    if (grid.kernel->must_await && !block.has_awaited[thread])
        KERNEL_FAULT("thread %d has not waited for the kernels before it", thread);
    block.has_awaited[thread] = false;
    sim_check_no_copies(thread);
    const int warp = thread / WARP;
    block.exited[warp] |= 1u << thread % WARP;
    block.unfinished--;
    if (block.at_barrier > 0) release_barrier_if_full();
    for (int lane = 0; block.in_collective[warp] && lane < WARP; lane++)
        if (block.in_collective[warp] >> lane & 1)
            release_lanes_if_full(warp, &waiters[warp * WARP + lane]);
}

static uint3 unflatten(int64_t index, dim3 size) {
    return (uint3){index % size.x, index / size.x % size.y, index / size.x / size.y};
}

static void start_block(void) {
    grid.blocks_started++;
    grid.block = (grid.block + grid.block_step) % grid.block_count;
    sim_here.block = unflatten(grid.block, sim_here.grid_size);
    sim_poison(sim_here.dynamic_shared, grid.shared_bytes);
    /* Shuffled, each block starts with another warp, so that no one order's luck holds for all. */
    block.rotation =
        sim_setting.order == SIM_SHUFFLED ? (int)(grid.block * WARP % grid.thread_count) : 0;
    block.started = 0;
    block.unfinished = grid.thread_count;
    memset(block.exited, 0, sizeof block.exited);
    if (grid.thread_count % WARP)
        block.exited[grid.thread_count / WARP] = ~0u << grid.thread_count % WARP;
}

static void rest_and_switch_to(sim_fiber *next) {
    idle[idle_count++] = current;
    switch_to(next);
}

/* The body of every fiber. An idle one rests in here, and goes on in whichever grid takes it. */
static void run_threads(void) {
    for (;;) {
        if (block.ready_count > 0) {
            rest_and_switch_to(take_ready_thread());
        } else if (block.started < grid.thread_count) {
            const int thread = thread_in_turn(block.started++);
            become(thread);
            grid.kernel->run_thread(grid.kernel->function, grid.kernel->arguments);
            finish_thread(thread);
        } else if (block.unfinished > 0) {
            report_deadlock();
        } else if (grid.blocks_started < grid.block_count) {
            start_block();
        } else {
            rest_and_switch_to(&host);
        }
    }
}

/* The shuffle has a fixed seed, so that a failure repeats. */
static void arrange(int *order, int count) {
    uint32_t state = 2463534242u;
    for (int i = 0; i < count; i++) order[i] = sim_setting.order == SIM_REVERSE ? count - 1 - i : i;
    for (int i = count - 1; i > 0 && sim_setting.order == SIM_SHUFFLED; i--) {
        state = state * 1664525u + 1013904223u;
        const int other = (int)(state >> 16) % i, moved = order[i];
        order[i] = order[other];
        order[other] = moved;
    }
}

static void arrange_threads(dim3 size) {
    grid.thread_count = (int)(size.x * size.y * size.z);
    const int warp_count = (grid.thread_count + WARP - 1) / WARP;
    int warp_order[MAX_THREADS / WARP] = {0}, placed = 0;
    arrange(warp_order, warp_count);
    arrange(grid.lane_order, WARP);
    for (int w = 0; w < warp_count; w++)
        for (int lane = 0; lane < WARP; lane++) {
            const int thread = warp_order[w] * WARP + grid.lane_order[lane];
            if (thread >= grid.thread_count) continue;
            grid.thread_order[placed++] = thread;
            grid.thread_index[thread] = unflatten(thread, size);
        }
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

/* Any step that shares no factor with the count visits every block once. */
static void arrange_blocks(dim3 size) {
    const int64_t count = grid.block_count = (int64_t)size.x * size.y * size.z;
    int64_t step = sim_setting.order == SIM_REVERSE ? count - 1 : 1;
    if (sim_setting.order == SIM_SHUFFLED)
        for (step = count / 3 + 1; common_divisor(count, step) != 1;) step++;
    grid.block_step = step;
    grid.block = sim_setting.order == SIM_FORWARD ? count - 1 : 0;
    grid.blocks_started = 0;
}

/* It ends where a guard region begins, give or take its alignment. */
static void *place_dynamic_shared(size_t bytes) {
    static char *area;
    if (!area) {
        area =
            mmap(NULL, 2 * (size_t)MAX_SHARED_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (area == MAP_FAILED || mprotect(area, MAX_SHARED_BYTES, PROT_READ | PROT_WRITE) != 0)
            sim_fault("the host has no room for shared memory");
    }
    return area + MAX_SHARED_BYTES - (bytes + 15) / 16 * 16;
}

void sim_run_grid(const cudaLaunchConfig_t *config, const sim_kernel *kernel) {
    grid.kernel = kernel;
    grid.uses_tensor_cores = false;
    grid.shared_bytes = config->dynamicSmemBytes;
    sim_here.grid_size = config->gridDim;
    sim_here.block_size = config->blockDim;
    sim_here.dynamic_shared = place_dynamic_shared(grid.shared_bytes);
    sim_poison(kernel->shared_start, kernel->shared_end - kernel->shared_start);
    arrange_threads(config->blockDim);
    arrange_blocks(config->gridDim);
    start_block();
    current = &host;
    switch_to(take_idle_fiber());
    sim_clock_ms += 0.01 + (grid.uses_tensor_cores ? sim_setting.tensor_core_ms : 0);
}
