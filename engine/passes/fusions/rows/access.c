/* An access passes a node if no row axis carries over from one axis of the tensor into the next. */
#include "engine/passes/fusions/rows/access.h"

#include <stdlib.h>

/* From the first row to the last of one row axis. */
static int64_t reach(const tc_position *p, int row_axis) {
    return p->steps[row_axis] * (p->rows->dims[row_axis] - 1);
}

/* The row axis that goes farthest along a tensor's axis, or -1. */
static int farthest_along(const tc_position *p, int axis) {
    int found = -1;
    for (int r = 0; r < p->rows->rank; r++)
        if (p->along[r] == axis && (found < 0 || llabs(reach(p, r)) > llabs(reach(p, found))))
            found = r;
    return found;
}

bool tc_confine(const tc_position *p, int axis, int64_t begin, int64_t end, tc_obstacle *obstacle) {
    const int farthest = farthest_along(p, axis);
    if (farthest < 0) return true;
    int64_t low = p->index[axis], high = low;
    for (int r = 0; r < p->rows->rank; r++)
        if (p->along[r] == axis && r != farthest) *(p->steps[r] < 0 ? &low : &high) += reach(p, r);
    const int64_t step = p->steps[farthest], room = step < 0 ? low - begin : end - 1 - high;
    const int64_t inside = low < begin || high >= end ? 0 : room / llabs(step) + 1;
    if (inside >= p->rows->dims[farthest]) return true;
    *obstacle = (tc_obstacle){
        .kind = inside ? TC_OBSTACLE_BOUNDARY : TC_OBSTACLE_AXIS, .axis = farthest, .rows = inside};
    return false;
}

bool tc_hold_still(const tc_position *p, int axis, tc_obstacle *obstacle) {
    const int moving = farthest_along(p, axis);
    if (moving >= 0) *obstacle = (tc_obstacle){.kind = TC_OBSTACLE_AXIS, .axis = moving};
    return moving < 0;
}

/* A row axis that overruns a tensor's axis can become two, if the tensor's divides it evenly. */
static tc_obstacle overrun(const tc_position *p, int row_axis, int64_t size) {
    const int64_t step = llabs(p->steps[row_axis]), period = size / step;
    const int64_t extent = p->rows->dims[row_axis];
    const bool divides = size % step == 0 && period < extent && extent % period == 0;
    return (tc_obstacle){
        .kind = divides ? TC_OBSTACLE_PERIOD : TC_OBSTACLE_AXIS, .axis = row_axis, .rows = period};
}

bool tc_locate(const tc_shape *rows, const tc_access *access, const tc_shape *shape, tc_position *p,
               tc_obstacle *obstacle) {
    int64_t strides[TC_MAX_RANK] = {0};
    tc_shape_strides(shape, strides);
    *p = (tc_position){.rows = rows, .rank = shape->rank};
    for (int k = 0; k < shape->rank; k++)
        p->index[k] = access->offset / strides[k] % shape->dims[k];
    for (int r = 0; r < rows->rank; r++) {
        const int64_t stride = access->strides[r];
        int k = 0;
        while (k < shape->rank && strides[k] > llabs(stride)) k++;
        p->along[r] = k < shape->rank ? k : -1;
        if (k == shape->rank) continue;
        p->steps[r] = stride / strides[k];
        if (stride % strides[k] == 0) continue;
        *obstacle = (tc_obstacle){.kind = TC_OBSTACLE_AXIS, .axis = r};
        return false;
    }
    for (int k = 0; k < shape->rank; k++) {
        if (tc_confine(p, k, 0, shape->dims[k], obstacle)) continue;
        *obstacle = overrun(p, obstacle->axis, shape->dims[k]);
        return false;
    }
    return true;
}

tc_access tc_access_at(const tc_position *p, int64_t offset, const int64_t *strides) {
    tc_access access = {.offset = offset + tc_index_offset(p->rank, p->index, strides)};
    for (int r = 0; r < p->rows->rank; r++)
        if (p->along[r] >= 0) access.strides[r] = p->steps[r] * strides[p->along[r]];
    return access;
}

bool tc_allows_pitch(const tc_shape *rows, const tc_access *access, int64_t width) {
    const int64_t first = access->offset % width;
    int64_t low = first, high = first;
    for (int r = 0; r < rows->rank; r++) {
        const int64_t step = (access->offset + access->strides[r]) % width - first;
        *(step < 0 ? &low : &high) += step * (rows->dims[r] - 1);
    }
    return low >= 0 && high < width;
}
