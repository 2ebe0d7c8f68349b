/* Runs a graph whose batch has been made free, on noise. */
#include "tools/edit/free_batch.h"
#include "tools/edit/probe.h"

#include <math.h>

enum { ITEMS = 3 };

typedef TC_LIST(tc_value *) values;

typedef struct verification {
    tc_edit *edit;
    const tc_graph *graph;
    const tc_batch_layout *layouts;
    tc_pool pool; /* of one comparison */
} verification;

/* ---- Inputs ---------------------------------------------------------------------------------- */

/* Fractions, bytes, or else 0 and 1, which suit indices and masks. */
static void fill_with_noise(const tc_tensor *tensor, uint64_t *state) {
    const bool is_real = tc_type_is(tensor->type, TC_REALS);
    const bool is_byte = tensor->type == TERCEL_UINT8 || tensor->type == TERCEL_INT8;
    for (int64_t i = 0; tc_type_is(tensor->type, TC_SCALARS) && i < tc_count(tensor); i++) {
        *state = *state * UINT64_C(6364136223846793005) + 1; /* Knuth's generator */
        const int64_t byte = (int64_t)(*state >> 56);
        if (is_real)
            tc_set_real(tensor, i, (double)byte / 256);
        else
            tc_set_integer(tensor, i, is_byte ? byte : byte & 1);
    }
}

static tc_status make_inputs(verification *v, bool large, int64_t batch, tc_tensor **inputs) {
    uint64_t state = 1;
    TC_TRY(tc_make_blank_inputs(&v->pool, v->graph, large, batch, inputs));
    for (size_t i = 0; i < v->graph->inputs.count; i++) fill_with_noise(&(*inputs)[i], &state);
    return TERCEL_OK;
}

static tc_status pick_item(verification *v, const tc_tensor *batch, size_t item,
                           tc_tensor **inputs) {
    TC_TRY_MEMORY(*inputs = tc_pool_copy(&v->pool, batch, v->graph->inputs.count, sizeof *batch));
    for (size_t i = 0; i < v->graph->inputs.count; i++) {
        tc_tensor *input = &(*inputs)[i];
        if (input->shape.rank == 0 || v->graph->inputs.items[i]->declared->shape[0] >= 0) continue;
        input->shape.dims[0] = 1;
        input->data = (char *)input->data + item * tc_bytes(input);
    }
    return TERCEL_OK;
}

/* ---- Comparing ------------------------------------------------------------------------------- */

static double allowance_for(const tc_tensor *want) {
    if (!want->data || !tc_type_is(want->type, TC_REALS)) return 0;
    double peak = 0;
    for (int64_t i = 0; i < tc_count(want); i++)
        if (isfinite(tc_real_at(want, i))) peak = fmax(peak, fabs(tc_real_at(want, i)));
    return peak * (tc_type_size(want->type) < sizeof(float) ? 1e-2 : 1e-4);
}

static bool is_close(double got, double want, double allowance) {
    return got == want || (isnan(got) && isnan(want)) || fabs(got - want) <= allowance;
}

static bool agrees(const tc_tensor *got, const tc_tensor *want) {
    if (!tc_shape_equal(&got->shape, &want->shape)) return false;
    const double allowance = allowance_for(want);
    for (int64_t i = 0; want->data && i < tc_count(want); i++)
        if (!is_close(tc_real_at(got, i), tc_real_at(want, i), allowance)) return false;
    return true;
}

/* How many times the items come round in the batch's result. */
static int64_t count_turns(const tc_tensor *got, const tc_tensor *const *alone, int64_t rounds) {
    int axis = got->shape.rank;
    for (size_t item = 0; item < ITEMS; item++)
        for (int k = 0; k < axis; k++)
            if (alone[item]->shape.dims[k] != got->shape.dims[k]) axis = k;
    return tc_shape_span(&got->shape, 0, axis) * TC_MAX(rounds, 1);
}

/* A result either has the items' in turn, or is the same for all. One whose layout is unknown, as
 * after NMS, may also hold each item's number. */
static bool holds_items(const tc_tensor *got, const tc_tensor *const *alone, int64_t rounds) {
    int64_t total = 0, start = 0;
    for (size_t item = 0; item < ITEMS; item++) total += tc_count(alone[item]);
    if (total != tc_count(got))
        return agrees(got, alone[0]) && agrees(got, alone[1]) && agrees(got, alone[2]);
    if (total == 0 || !got->data) return true;
    const int64_t turns = count_turns(got, alone, rounds);
    for (size_t item = 0; item < ITEMS; item++) {
        const int64_t length = tc_count(alone[item]) / turns;
        const double allowance = allowance_for(alone[item]), number = rounds ? 0 : (double)item;
        for (int64_t i = 0; i < turns * length; i++) {
            const double mine = tc_real_at(got, i / length * (total / turns) + start + i % length);
            const double want = tc_real_at(alone[item], i);
            if (!is_close(mine, want, allowance) && !(want == 0 && mine == number)) return false;
        }
        start += length;
    }
    return true;
}

static tc_status refuse(const tc_value *value, const char *what) {
    tc_message_set("its result '%s' %s", value->name, what);
    return value->producer ? tc_node_blame(value->producer, TERCEL_ERROR_INVALID)
                           : TERCEL_ERROR_INVALID;
}

/* ---- The two checks -------------------------------------------------------------------------- */

static tc_status run_whole(verification *v, const tc_graph *graph, const tc_tensor *inputs,
                           tc_tensor **results) {
    tc_pool pool = {.allocator = v->pool.allocator};
    tc_probe probe;
    tc_status status =
        tc_open_probe(&pool, v->edit, graph, graph->sink->inputs, graph->sink->input_count, &probe);
    if (status == TERCEL_OK) status = tc_run_probe(&probe, inputs, &v->pool, results);
    tc_pool_free(&pool);
    return status;
}

/* Other free sizes differ from those of the walk, which shows if one of them has been baked in. */
static tc_status compare_with_original(verification *v, const tc_graph *original, int64_t batch) {
    tc_tensor *inputs, *got, *want;
    TC_TRY(make_inputs(v, true, batch, &inputs));
    TC_TRY_IN(run_whole(v, original, inputs, &want), "the original does not run on made-up inputs");
    TC_TRY(run_whole(v, v->graph, inputs, &got));
    for (size_t i = 0; i < v->graph->sink->input_count; i++)
        if (!agrees(&got[i], &want[i])) return refuse(v->graph->sink->inputs[i], "would change");
    return TERCEL_OK;
}

/* Sets `wrong` to the first of the values that differs in a batch, if one does. */
static tc_status compare_with_items(verification *v, values list, const tc_value **wrong) {
    tc_probe probe;
    tc_tensor *batch, *got, *alone[ITEMS];
    tc_pool_free(&v->pool);
    TC_TRY(tc_open_probe(&v->pool, v->edit, v->graph, list.items, list.count, &probe));
    TC_TRY(make_inputs(v, false, ITEMS, &batch));
    TC_TRY(tc_run_probe(&probe, batch, &v->pool, &got));
    for (size_t item = 0; item < ITEMS; item++) {
        tc_tensor *inputs;
        TC_TRY(pick_item(v, batch, item, &inputs));
        TC_TRY(tc_run_probe(&probe, inputs, &v->pool, &alone[item]));
    }
    for (size_t i = list.count; i-- > 0;) {
        const tc_tensor *const each[ITEMS] = {&alone[0][i], &alone[1][i], &alone[2][i]};
        if (!holds_items(&got[i], each, v->layouts[list.items[i]->id].rounds))
            *wrong = list.items[i];
    }
    return TERCEL_OK;
}

/* Noise may give no detections, so what goes into their selection is compared too. */
static bool is_last_known(const verification *v, const tc_value *value) {
    TC_FOR_USES (use, value)
        if (use->node->output_count && !tc_node_has_trait(use->node, TC_OP_SHAPE_ONLY) &&
            !v->layouts[use->node->outputs[0]->id].rounds)
            return v->layouts[value->id].rounds > 0 && !tc_is_output(v->graph, value);
    return false;
}

static tc_status list_results(const verification *v, values *list) {
    tc_pool *pool = &v->edit->scratch;
    TC_FOR_NODES (node, v->graph)
        for (size_t i = 0; i < node->output_count; i++)
            if (is_last_known(v, node->outputs[i])) TC_PUSH(pool, list, node->outputs[i]);
    for (size_t i = 0; i < v->graph->sink->input_count; i++)
        TC_PUSH(pool, list, v->graph->sink->inputs[i]);
    return TERCEL_OK;
}

/* Looks through the tensors, some at a time, for an earlier one that is wrong. */
static tc_status find_cause(verification *v, const tc_value **wrong) {
    enum { BYTES_AT_A_TIME = 64 << 20 };
    const tc_value *earlier = NULL;
    values list = {0};
    size_t bytes = 0;
    for (const tc_node *node = v->graph->first; node && !earlier; node = node->next) {
        for (size_t i = 0; i < node->output_count; i++) {
            const tc_batch_layout *layout = &v->layouts[node->outputs[i]->id];
            if (layout->rounds) TC_PUSH(&v->edit->scratch, &list, node->outputs[i]);
            bytes += layout->item_bytes;
        }
        if (list.count == 0 || (bytes < BYTES_AT_A_TIME && node->next)) continue;
        TC_TRY(compare_with_items(v, list, &earlier));
        list.count = bytes = 0;
    }
    if (earlier) *wrong = earlier;
    return TERCEL_OK;
}

static tc_status verify(verification *v, const tc_graph *original, int64_t old_batch) {
    values results = {0};
    const tc_value *wrong = NULL;
    TC_TRY(compare_with_original(v, original, old_batch));
    TC_TRY(list_results(v, &results));
    TC_TRY(compare_with_items(v, results, &wrong));
    if (!wrong) return TERCEL_OK;
    TC_TRY(find_cause(v, &wrong));
    return refuse(wrong, "is not the same for an image in a batch as for that image alone");
}

tc_status tc_verify_free_batch(tc_edit *edit, const tc_graph *original, int64_t old_batch,
                               const tc_batch_layout *layouts) {
    verification v = {.edit = edit,
                      .graph = edit->document.graph,
                      .layouts = layouts,
                      .pool.allocator = edit->scratch.allocator};
    const tc_status status = verify(&v, original, old_batch);
    tc_pool_free(&v.pool);
    return status;
}
