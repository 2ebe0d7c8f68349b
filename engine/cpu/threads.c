/* Cutting a step's work into pieces, and sharing them among threads. The pieces depend only on the
 * `threads` option, so results keep their bits however many helpers a run happens to have. */
#include "engine/cpu/threads.h"

#include "engine/base/float_mode.h"

/* Handing out work and waiting for it costs some thousands of cycles. */
static const double CYCLES_WORTH_A_THREAD = 4000, CYCLES_WORTH_A_PIECE = 20000;
/* After less work than this, threads stay awake for a while: waking them would cost too much. */
static const double CYCLES_WORTH_SLEEPING = 2e8;
enum { MOST_PIECES_PER_THREAD = 16 };

/* The pieces that a thread starts on. Others take from them only when their own are done, so a
 * thread mostly gets the same rows in each step, and finds them in its cache. */
typedef struct share {
    _Alignas(TC_ALIGNMENT) atomic_int_fast64_t next;
    int64_t end;
    atomic_bool is_seated; /* a thread has its number, and so its part of the workspace */
} share;

typedef struct job {
    share *shares;
    size_t threads;
    int64_t count, pieces;
    tc_task *task;
    const void *argument;
    bool flushes_subnormals;
} job;

typedef struct cpu_queue {
    tc_queue base;
    tc_member member;
    share *shares;
    double shared_cycles; /* in the current run */
} cpu_queue;

tc_status tc_cpu_create_queue(tc_pool *pool, tc_device *device, void *stream TC_UNUSED,
                              tc_queue **queue) {
    cpu_queue *cpu;
    TC_NEW(cpu, pool, 1);
    cpu->base.device = device;
    cpu->member.team = ((tc_cpu_device *)device)->team;
    TC_NEW(cpu->shares, pool, device->info.threads);
    /* Here rather than in a run, whose thread may be pinned to one core that they would inherit. */
    tc_team_start(cpu->member.team);
    *queue = &cpu->base;
    return TERCEL_OK;
}

size_t tc_cpu_threads(const tc_queue *queue) {
    return queue->device->info.threads;
}

tc_status tc_cpu_take_turn(tc_device *device, tc_status (*work)(void *), void *argument) {
    return tc_team_take_turn(((tc_cpu_device *)device)->team, work, argument);
}

/* A run joins the team at its first job, so one that is tiny or on a GPU leaves the helpers asleep.
 * It keeps subnormal numbers, whatever the caller's mode, until a step chooses to flush them. */
tc_status tc_cpu_enclose(tc_queue *queue, tc_status (*work)(void *), void *argument) {
    cpu_queue *cpu = (cpu_queue *)queue;
    const uint64_t callers_mode = tc_flush_subnormals(false);
    cpu->shared_cycles = 0;
    const tc_status status = work(argument);
    tc_team_leave(&cpu->member, cpu->shared_cycles < CYCLES_WORTH_SLEEPING);
    tc_set_float_control(callers_mode);
    return status;
}

static void take_pieces(void *argument, size_t thread) {
    const job *j = argument;
    if (thread >= j->threads) return;
    if (thread > 0) {
        if (atomic_exchange(&j->shares[thread].is_seated, true)) return;
        tc_flush_subnormals(j->flushes_subnormals);
    }
    for (size_t turn = 0; turn < j->threads; turn++) {
        share *s = &j->shares[(thread + turn) % j->threads];
        while (atomic_load_explicit(&s->next, memory_order_relaxed) < s->end) {
            const int64_t piece = atomic_fetch_add_explicit(&s->next, 1, memory_order_relaxed);
            if (piece >= s->end) break;
            j->task(j->argument, thread, j->count * piece / j->pieces,
                    j->count * (piece + 1) / j->pieces);
        }
    }
}

static void divide_pieces(const job *j) {
    const int64_t threads = (int64_t)j->threads;
    for (int64_t t = 0; t < threads; t++) {
        share *s = &j->shares[t];
        atomic_store_explicit(&s->next, j->pieces * t / threads, memory_order_relaxed);
        s->end = j->pieces * (t + 1) / threads;
        atomic_store_explicit(&s->is_seated, false, memory_order_relaxed);
    }
}

void tc_parallel(tc_queue *queue, int64_t count, double item_cost, tc_task *task,
                 const void *argument) {
    cpu_queue *cpu = (cpu_queue *)queue;
    const double cost = (double)count * item_cost;
    const int64_t most = TC_MIN((int64_t)tc_cpu_threads(queue), count);
    const int64_t threads = (int64_t)TC_MIN((double)most, cost / CYCLES_WORTH_A_THREAD);
    if (threads <= 1) {
        if (count > 0) task(argument, 0, 0, count);
        return;
    }
    const double worthwhile = TC_MAX(cost / CYCLES_WORTH_A_PIECE / (double)threads, 1);
    const int64_t pieces = threads * (int64_t)TC_MIN(worthwhile, MOST_PIECES_PER_THREAD);
    const size_t helpers = tc_team_join(&cpu->member);
    job j = {.shares = cpu->shares,
             .threads = TC_MIN((size_t)threads, helpers + 1),
             .count = count,
             .pieces = TC_MIN(pieces, count),
             .task = task,
             .argument = argument,
             .flushes_subnormals = tc_flushes_subnormals()};
    cpu->shared_cycles += cost;
    divide_pieces(&j);
    tc_team_post(&cpu->member, take_pieces, &j);
}
