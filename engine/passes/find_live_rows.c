#include "engine/passes/passes.h"

TC_PASS(tc_find_live_rows, graph, traits) {
    (void)graph;
    return TERCEL_OK;
}
