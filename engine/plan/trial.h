/* Running excerpts of a graph on random data, to hold them to each other and to time them. */
#pragma once

#include "engine/plan/planner.h"

/* An excerpt as a plan of its own. It lasts until the parent has made its plan, which therefore
 * finds the weights packed and the library's plans made. */
typedef struct tc_trial {
    tc_planner planner;
    tc_tensor arena; /* as bytes */
} tc_trial;

/* Places the nodes, with the kernels that they have now. Nothing is prepared yet. */
tc_status tc_trial_open(tc_planner *parent, const tc_excerpt *excerpt, tc_trial **trial);

/* Microseconds by the cost model. */
double tc_estimate_node(const tc_device *device, const tc_node *node, const tc_kernel *kernel,
                        unsigned variant);
double tc_trial_estimate(const tc_trial *trial);

/* The operands that the trials of one contest share, each between guard bands. */
typedef struct tc_testbed {
    tc_queue *queue;
    const tc_excerpt *excerpt;
    tc_tensor *inputs, *expected, *actual;
    void *scratch;
    bool has_expected;
} tc_testbed;

/* Whether random data can stand for the excerpt's inputs. */
bool tc_can_randomize(const tc_excerpt *excerpt);

tc_status tc_testbed_open(tc_pool *pool, tc_queue *queue, const tc_excerpt *excerpt,
                          tc_testbed *testbed);

typedef enum tc_verdict { TC_AGREES, TC_DIFFERS, TC_DECLINES } tc_verdict;

/* Prepares the trial and runs it once. The first on a testbed sets the results to expect. */
tc_status tc_trial_check(tc_pool *pool, tc_trial *trial, tc_testbed *testbed, tc_verdict *verdict);

/* After a check. */
tc_status tc_trial_time(tc_trial *trial, double *microseconds);
