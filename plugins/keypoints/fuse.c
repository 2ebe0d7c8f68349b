#include "engine/passes/passes.h"

TC_PASS(tc_find_keypoints, graph, traits) {
    (void)graph;
    return TERCEL_OK;
}
