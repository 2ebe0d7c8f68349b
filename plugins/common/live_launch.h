/* The host side of live.h. */
#pragma once

#include "engine/backend/backend.h"
#include "plugins/common/live.h"

/* For a kernel whose regions lie along axis 0. */
static inline tc_live_regions tc_live_regions_of(const tc_launch *launch) {
    if (!launch->live_count || launch->operands.node->live.axis != 0) return (tc_live_regions){0};
    return (tc_live_regions){launch->live_count->data, launch->operands.node->live.factor};
}
