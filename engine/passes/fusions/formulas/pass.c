#include "engine/passes/passes.h"

TC_PASS(tc_fuse_formulas, graph, traits) {
    (void)graph;
    return TERCEL_OK;
}
