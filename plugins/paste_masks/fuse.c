#include "engine/passes/passes.h"

TC_PASS(tc_paste_masks, graph, traits) {
    (void)graph;
    return TERCEL_OK;
}
