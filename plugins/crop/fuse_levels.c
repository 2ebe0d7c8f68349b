#include "engine/passes/passes.h"

TC_PASS(tc_fuse_roi_levels, graph, traits) {
    (void)graph;
    return TERCEL_OK;
}
