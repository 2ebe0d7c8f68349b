/* Behind control flow and shapes that depend on data, only a run tells types and ranks. */
#include "tools/edit/inference.h"
#include "tools/edit/probe.h"

tc_status tc_observe(tc_edit *edit, tc_value *const *values, size_t count, tc_tensor *seen) {
    const tc_graph *graph = edit->document.graph;
    tc_pool *pool = &edit->scratch;
    tc_probe probe;
    tc_tensor *zeros, *results;
    TC_TRY(tc_open_probe(pool, edit, graph, values, count, &probe));
    TC_TRY(tc_make_blank_inputs(pool, graph, false, 0, &zeros));
    TC_TRY(tc_run_probe(&probe, zeros, pool, &results));
    for (size_t i = 0; i < count; i++) seen[i] = (tc_tensor){results[i].type, results[i].shape};
    return TERCEL_OK;
}
