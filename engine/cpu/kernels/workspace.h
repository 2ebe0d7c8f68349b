/* A kernel's working memory: the workspace, which threads share, and each thread's own scratch. */
#pragma once

#include "engine/cpu/cpu.h"

static inline size_t tc_extend_by_floats(size_t *bytes, int64_t floats) {
    const size_t offset = *bytes;
    *bytes += (size_t)tc_round_up(floats * (int64_t)sizeof(float), TC_ALIGNMENT);
    return offset;
}

/* These two give the offset of the new part in bytes. */
static inline size_t tc_add_workspace(tc_setup *setup, int64_t floats) {
    return tc_extend_by_floats(&setup->workspace_bytes, floats);
}

static inline size_t tc_add_scratch(tc_setup *setup, int64_t floats) {
    return tc_extend_by_floats(&setup->scratch_bytes, floats);
}

static inline float *tc_workspace_at(const tc_launch *launch, size_t offset) {
    return (float *)((char *)launch->workspace + offset);
}

static inline float *tc_scratch_at(const tc_launch *launch, size_t thread, size_t offset) {
    return (float *)((char *)launch->scratch + thread * launch->scratch_pitch + offset);
}
