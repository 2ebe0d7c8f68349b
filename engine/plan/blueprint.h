/* A blueprint: a segment that is shaped, folded and optimized for one set of inputs, and has had
 * its contests. That is most of planning, and none of it depends on a context. So the model lists
 * its blueprints, and each plan is made from a copy of one, whose constants it shares.
 *
 * A blueprint never changes once it is listed, and goes with the last plan that was made from it.
 */
#pragma once

#include "engine/plan/planner.h"

typedef struct tc_blueprint tc_blueprint;

/* Sets `devices->blueprints`. The list goes with `pool`, before the devices' cache does. */
tc_status tc_open_blueprints(tc_pool *pool, tc_devices *devices);

/* Both give the caller a share in the blueprint. The first gives NULL if none is up to date. The
 * second takes over the plan of a planner that has optimized its graph, unless it fails. */
tc_blueprint *tc_find_blueprint(const tc_devices *devices, const tc_stage *segment,
                                const tc_tensor *inputs);
tc_status tc_add_blueprint(tc_planner *p, tc_blueprint **blueprint);
void tc_release_blueprint(tc_blueprint *blueprint);

/* Fills in the graph and the ports of a plan that has just been started. */
tc_status tc_copy_blueprint(const tc_blueprint *blueprint, tc_planner *p);
