/* Helpers are dealt out evenly to the runs, oldest first, and each watches its run's board. Boards
 * belong to the team, so a helper that is late to leave one never touches a context that is
 * gone. */
#include "engine/cpu/team.h"

#include "engine/base/lock.h"
#include "engine/cpu/turnstile.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SPINS = 1 << 10, YIELDS = 1 << 12, NAP_NANOSECONDS = 50000 };
enum { PATIENCE_MS = 25 }; /* for longer runs, the system's time slices are fair enough */
enum { TURNSTILES = 256 };
static const unsigned NEVER_STARTED = UINT_MAX;

typedef struct tc_board {
    _Alignas(TC_ALIGNMENT) atomic_uint_fast64_t posted; /* the open job's number, or 0 */
    tc_work *work;
    void *argument;
    uint64_t jobs;
    bool is_taken;
    _Alignas(TC_ALIGNMENT) atomic_size_t working;
} tc_board;

/* One word, so that a helper reads both at once. Seat 0, the caller's, stands for no assignment. */
typedef struct assignment {
    _Alignas(uint32_t) uint16_t board;
    uint16_t seat;
} assignment;

typedef struct helper {
    _Alignas(TC_ALIGNMENT) _Atomic assignment assigned;
    tc_team *team;
    pthread_t thread;
} helper;

struct tc_team {
    const tc_settings *settings;
    size_t size, cores; /* the helpers wanted, and the threads that should compute at once */
    helper *helpers;
    tc_board *boards;

    tc_lock starting;
    atomic_uint fork_generation; /* of the process that has the threads */
    size_t started;

    pthread_mutex_t mutex; /* over the members, the assignments and who has which board */
    TAILQ_HEAD(, tc_member) members;
    size_t member_count;

    _Alignas(TC_ALIGNMENT) atomic_bool needs_dealing;
    atomic_bool lingers, stopping;
    atomic_uint wakeups; /* the futex that idle helpers sleep on */
    atomic_size_t sleepers;

    _Alignas(TC_ALIGNMENT) atomic_size_t runs; /* in progress, whether or not they are members */
    tc_turnstile turnstiles[TURNSTILES];       /* by the number of a core */
};

/* Spins at first, then lets other threads have the core, and in the end naps. */
static void wait_a_little(unsigned *turns) {
    if (*turns >= SPINS + YIELDS) {
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    } else if (++*turns > SPINS) {
        sched_yield();
    } else {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb"); /* `yield` takes no time on a core without hyperthreads */
#endif
    }
}

static void wake_helpers(tc_team *team) {
    team->wakeups++;
    if (team->sleepers > 0) syscall(SYS_futex, &team->wakeups, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void sleep_while_idle(helper *h) {
    tc_team *team = h->team;
    team->sleepers++;
    const unsigned wakeups = team->wakeups;
    const assignment now = h->assigned;
    if (now.seat == 0 && !team->stopping)
        syscall(SYS_futex, &team->wakeups, FUTEX_WAIT_PRIVATE, wakeups, NULL);
    team->sleepers--;
}

static bool is_assigned(const helper *h, assignment a) {
    const assignment now = h->assigned;
    return now.board == a.board && now.seat == a.seat;
}

/* A helper counts itself in before it looks again, so the caller cannot close a job under it. */
static void watch_board(const helper *h, assignment a) {
    tc_board *board = &h->team->boards[a.board];
    uint64_t done = 0;
    for (unsigned turns = 0; is_assigned(h, a); wait_a_little(&turns)) {
        const uint64_t posted = board->posted;
        if (posted == 0 || posted == done) continue;
        board->working++;
        if (board->posted == posted) board->work(board->argument, a.seat);
        board->working--;
        done = posted;
        turns = 0;
    }
}

static void *help(void *argument) {
    helper *h = argument;
    for (unsigned turns = 0; !h->team->stopping;) {
        const assignment a = h->assigned;
        if (a.seat > 0) {
            watch_board(h, a);
            turns = 0;
        } else if (h->team->lingers && turns < SPINS + YIELDS) {
            wait_a_little(&turns);
        } else {
            sleep_while_idle(h);
        }
    }
    return NULL;
}

static void stop_threads(tc_team *team) {
    team->stopping = true;
    wake_helpers(team);
    while (team->started > 0) pthread_join(team->helpers[--team->started].thread, NULL);
    team->stopping = false;
}

static void destroy(void *argument) {
    tc_team *team = argument;
    if (team->fork_generation != tc_fork_generation()) return;
    stop_threads(team);
    pthread_mutex_destroy(&team->mutex);
}

tc_status tc_team_create(tc_pool *pool, const tc_settings *settings, size_t threads, size_t cores,
                         tc_team **team) {
    tc_team *made;
    TC_NEW(made, pool, 1);
    *made = (tc_team){.settings = settings,
                      .size = threads - 1,
                      .cores = TC_MAX(threads, cores),
                      .fork_generation = NEVER_STARTED};
    TC_NEW(made->helpers, pool, made->size);
    TC_NEW(made->boards, pool, made->size);
    TC_TRY(tc_lock_init(&made->starting));
    *team = made;
    return tc_pool_defer(pool, destroy, made);
}

/* In a child, all of this is as the parent's threads happened to leave it. */
static void reset(tc_team *team) {
    pthread_mutex_init(&team->mutex, NULL);
    TAILQ_INIT(&team->members);
    team->member_count = team->started = 0;
    team->sleepers = 0;
    team->runs = 0;
    memset(team->turnstiles, 0, sizeof team->turnstiles);
    team->needs_dealing = false;
    team->lingers = false;
    for (size_t i = 0; i < team->size; i++) {
        team->helpers[i] = (helper){.team = team};
        team->boards[i] = (tc_board){0};
    }
}

/* The program's signals are for its own threads, except those that a fault raises. */
static void start_threads(tc_team *team, size_t count) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked, callers;
    sigfillset(&blocked);
    for (size_t i = 0; i < TC_COUNT(faults); i++) sigdelset(&blocked, faults[i]);
    sigdelset(&blocked, SIGPROF);
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    for (; team->started < count; team->started++) {
        helper *h = &team->helpers[team->started];
        if (pthread_create(&h->thread, NULL, help, h) != 0) break;
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

/* To keep all that can start would leave the process no room for another thread or for memory. */
static void start_those_that_fit(tc_team *team) {
    start_threads(team, team->size);
    if (team->started == team->size) return;
    const size_t fewer = team->started / 2;
    stop_threads(team);
    start_threads(team, fewer);
}

void tc_team_start(tc_team *team) {
    if (team->fork_generation == tc_fork_generation()) return;
    tc_lock_acquire(&team->starting);
    const bool is_first = team->fork_generation != tc_fork_generation();
    if (is_first) {
        reset(team);
        start_those_that_fit(team);
        team->fork_generation = tc_fork_generation();
    }
    tc_lock_release(&team->starting);
    if (is_first && team->started < team->size)
        tc_log(team->settings, TERCEL_LOG_WARNING, "cannot start %zu threads, so runs use %zu",
               team->size + 1, team->started + 1);
}

/* There is one for each helper, and only the oldest runs, no more than the helpers, have one. */
static tc_board *take_board(tc_team *team) {
    tc_board *board = team->boards;
    while (board->is_taken) board++;
    board->is_taken = true;
    return board;
}

/* Each caller computes too, so helpers get only the cores that the callers leave. Where some
 * wait for their turn, a core that is free now is about to be taken. */
static void deal_helpers(tc_team *team) {
    const size_t runs = team->member_count, free_cores = team->cores - TC_MIN(runs, team->cores);
    const bool is_crowded = team->runs > team->cores;
    const size_t dealt = is_crowded ? 0 : TC_MIN(team->started, free_cores);
    size_t next = 0, rank = 0;
    for (tc_member *m = TAILQ_FIRST(&team->members); m; m = TAILQ_NEXT(m, in_team), rank++) {
        const size_t share = dealt / runs + (rank < dealt % runs);
        if (share > 0 && !m->board) m->board = take_board(team);
        m->helpers = share;
        for (size_t seat = 1; seat <= share; seat++)
            team->helpers[next++].assigned =
                (assignment){.board = (uint16_t)(m->board - team->boards), .seat = (uint16_t)seat};
    }
    for (; next < team->started; next++) team->helpers[next].assigned = (assignment){0};
    team->needs_dealing = is_crowded && free_cores > 0;
    team->lingers = false;
    if (dealt > 0) wake_helpers(team);
}

tc_status tc_team_take_turn(tc_team *team, tc_status (*work)(void *), void *argument) {
    tc_team_start(team);
    const unsigned generation = tc_fork_generation();
    tc_turnstile *turnstile = &team->turnstiles[(unsigned)sched_getcpu() % TURNSTILES];
    tc_turnstile_enter(turnstile, ++team->runs > team->cores ? PATIENCE_MS : 0);
    const tc_status status = work(argument);
    if (generation != tc_fork_generation()) return status;
    team->runs--;
    tc_turnstile_leave(turnstile);
    return status;
}

static bool is_member(const tc_member *member) {
    return member->has_joined && member->fork_generation == tc_fork_generation();
}

size_t tc_team_join(tc_member *member) {
    tc_team *team = member->team;
    const bool is_new = !is_member(member);
    if (!is_new && !team->needs_dealing) return member->helpers;
    tc_team_start(team);
    pthread_mutex_lock(&team->mutex);
    if (is_new) {
        *member =
            (tc_member){.team = team, .has_joined = true, .fork_generation = tc_fork_generation()};
        TAILQ_INSERT_TAIL(&team->members, member, in_team);
        team->member_count++;
    }
    deal_helpers(team);
    pthread_mutex_unlock(&team->mutex);
    return member->helpers;
}

static void give_board_back(tc_team *team, tc_board *board) {
    board->is_taken = false;
    for (helper *h = team->helpers; h < team->helpers + team->started; h++) {
        const assignment now = h->assigned;
        if (&team->boards[now.board] == board) h->assigned = (assignment){0};
    }
}

/* The others deal again at their next job. If this caller is back by then, no helper was woken
 * for nothing. */
void tc_team_leave(tc_member *member, bool linger) {
    if (!is_member(member)) return;
    tc_team *team = member->team;
    pthread_mutex_lock(&team->mutex);
    TAILQ_REMOVE(&team->members, member, in_team);
    team->member_count--;
    team->needs_dealing = true;
    team->lingers = linger && member->helpers > 0;
    if (member->board) give_board_back(team, member->board);
    pthread_mutex_unlock(&team->mutex);
    member->has_joined = false;
}

void tc_team_post(tc_member *member, tc_work *work, void *argument) {
    tc_board *board = member->board;
    if (!board) {
        work(argument, 0);
        return;
    }
    board->work = work;
    board->argument = argument;
    board->posted = ++board->jobs;
    work(argument, 0);
    board->posted = 0;
    for (unsigned turns = 0; board->working != 0;) wait_a_little(&turns);
}
