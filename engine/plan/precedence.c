/* Assigns lanes greedily, and reduces what a step waits for to its direct predecessors. */
#include "engine/plan/precedence.h"

/* The lane that became free last, since older ones are free for more of the steps to come. */
static int find_free_lane(const tc_precedence *order, const tc_moment *start) {
    int found = -1;
    for (int lane = 0; lane < TC_LANES; lane++) {
        const bool is_free = start->ended[lane] == order->lane_ends[lane].ended[lane];
        if (is_free && (found < 0 || start->ended[lane] > start->ended[found])) found = lane;
    }
    return found;
}

static int find_shortest_lane(const tc_precedence *order) {
    int found = 0;
    for (int lane = 1; lane < TC_LANES; lane++)
        if (order->lane_ends[lane].depth < order->lane_ends[found].depth) found = lane;
    return found;
}

tc_moment tc_precedence_add(tc_precedence *order, tc_moment start) {
    int lane = find_free_lane(order, &start);
    if (lane < 0) lane = find_shortest_lane(order);
    tc_moment *end = &order->lane_ends[lane];
    tc_moment_join(end, &start);
    order->starts[order->count++] = *end;
    end->ended[lane] = order->count;
    end->depth++;
    return *end;
}

tc_moment tc_precedence_end(const tc_precedence *order) {
    tc_moment end = {0};
    for (int lane = 0; lane < TC_LANES; lane++) tc_moment_join(&end, &order->lane_ends[lane]);
    return end;
}

size_t tc_direct_predecessors(const tc_precedence *order, size_t step, size_t first,
                              size_t predecessors[TC_LANES]) {
    const uint32_t *ended = order->starts[step].ended;
    tc_moment implied = {0};
    for (int lane = 0; lane < TC_LANES; lane++)
        if (ended[lane]) tc_moment_join(&implied, &order->starts[ended[lane] - 1]);
    size_t count = 0;
    for (int lane = 0; lane < TC_LANES; lane++)
        if (ended[lane] > TC_MAX(implied.ended[lane], first))
            predecessors[count++] = ended[lane] - 1;
    return count;
}
