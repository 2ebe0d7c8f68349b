#include "engine/plan/scratch.h"

#include "engine/plan/arena.h"

static bool has_large_scratch(const tc_step *step) {
    return step->scratch_bytes > 2 << 20;
}

static size_t threads_of(const tc_step *step) {
    return step->launch.queue->device->info.threads;
}

size_t tc_own_scratch_bytes(const tc_step *step) {
    return has_large_scratch(step) ? threads_of(step) * tc_block_bytes(step->scratch_bytes) : 0;
}

tc_status tc_bind_scratch(tc_planner *p) {
    tc_plan *plan = p->plan;
    tc_step *steps = plan->steps.items;
    const size_t count = plan->steps.count;
    size_t pitch = 0, threads = 0;
    for (size_t i = 0; i < count; i++)
        if (!has_large_scratch(&steps[i]))
            pitch = TC_MAX(pitch, tc_block_bytes(steps[i].scratch_bytes));
    for (size_t i = 0; i < count; i++) {
        tc_step *s = &steps[i];
        if (!s->scratch_bytes) continue;
        threads = threads_of(s);
        const bool is_large = has_large_scratch(s);
        const size_t offset =
            is_large ? p->nodes[s->node->id].workspace_offset + tc_block_bytes(s->workspace_bytes)
                     : plan->arena_bytes[TC_HOST];
        s->launch.scratch_pitch = is_large ? tc_block_bytes(s->scratch_bytes) : pitch;
        TC_PUSH(&plan->pool, &plan->bindings, ((tc_binding){&s->launch.scratch, TC_HOST, offset}));
    }
    plan->arena_bytes[TC_HOST] += threads * pitch;
    return TERCEL_OK;
}
