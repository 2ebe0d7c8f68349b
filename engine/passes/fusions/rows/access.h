/* Carries an access from a node's output to one of its inputs, or says what is in the way. */
#pragma once

#include "engine/graph/primitives/rows.h"

typedef enum tc_obstacle_kind {
    TC_NO_OBSTACLE,
    TC_OBSTACLE_AXIS,     /* the row axis would have to be columns */
    TC_OBSTACLE_PERIOD,   /* it runs on into another axis of the tensor after every `rows` rows */
    TC_OBSTACLE_BOUNDARY, /* it leaves a part of the tensor after its first `rows` rows */
    TC_OBSTACLE_SIZE      /* the program would be too long or too deep */
} tc_obstacle_kind;

typedef struct tc_obstacle {
    tc_obstacle_kind kind;
    int axis;
    int64_t rows;
} tc_obstacle;

/* An access in a tensor's own axes: the first row's index, and how each row axis changes it. */
typedef struct tc_position {
    const tc_shape *rows;
    int rank;
    int64_t index[TC_MAX_RANK];
    int along[TC_ROW_AXES]; /* the tensor's axis, or -1 if all rows share the element */
    int64_t steps[TC_ROW_AXES];
} tc_position;

/* Those that return bool give false, and set the obstacle, if they cannot do as they say. */

bool tc_locate(const tc_shape *rows, const tc_access *access, const tc_shape *shape,
               tc_position *position, tc_obstacle *obstacle);

/* Checks that every row's index along `axis` is in [begin, end), as the first row's is. */
bool tc_confine(const tc_position *position, int axis, int64_t begin, int64_t end,
                tc_obstacle *obstacle);

/* Checks that no row axis runs along `axis`, or for -1 that every row has its own element. */
bool tc_hold_still(const tc_position *position, int axis, tc_obstacle *obstacle);

/* The access to a tensor that has these strides along the position's axes. */
tc_access tc_access_at(const tc_position *position, int64_t offset, const int64_t *strides);

/* Whether the position along the last axis, of size `width`, changes evenly from row to row. */
bool tc_allows_pitch(const tc_shape *rows, const tc_access *access, int64_t width);
