/* A model's helper threads, and how the runs that are in progress share them.
 *
 * The thread that calls a run posts each step as a job. Helpers join in if they can, and it waits
 * only for those that did. The pools that libraries offer wait for every thread at every step,
 * which is ruinous when one has lost its core, and serve one caller at a time. */
#pragma once

#include "engine/base/settings.h"

#include <stdatomic.h>
#include <sys/queue.h>

typedef struct tc_team tc_team;

/* One context's place in the team. Start it as `(tc_member){.team = team}`. */
typedef struct tc_member {
    tc_team *team;
    bool has_joined;
    unsigned fork_generation;
    struct tc_board *_Atomic board; /* where it posts its jobs, once it has been given helpers */
    atomic_size_t helpers;
    TAILQ_ENTRY(tc_member) in_team;
} tc_member;

/* Does a thread's part of a job. The caller has seat 0, and must be able to do it all. A helper's
 * seat may be past those of the job, and while helpers change runs two may have the same. */
typedef void tc_work(void *argument, size_t seat);

/* For `threads` on one run, its caller included, of a machine with `cores`. It goes with `pool`. */
tc_status tc_team_create(tc_pool *pool, const tc_settings *settings, size_t threads, size_t cores,
                         tc_team **team);

/* Starts the helpers, unless this process has them. If some cannot start, runs use fewer. */
void tc_team_start(tc_team *team);

/* Calls `work`, which is a run, after the runs that are already waiting for its core. */
tc_status tc_team_take_turn(tc_team *team, tc_status (*work)(void *), void *argument);

/* Has the run take part until it leaves, and gives the number of helpers that it has for now. */
size_t tc_team_join(tc_member *member);
/* With `linger`, its helpers stay awake for a few milliseconds in case another run follows. */
void tc_team_leave(tc_member *member, bool linger);

/* Returns when every thread that has begun `work` has finished. */
void tc_team_post(tc_member *member, tc_work *work, void *argument);
