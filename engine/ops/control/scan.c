/* Scan. In opset 8 it also has a batch axis, with a length for each item of the batch. */
#include "engine/ops/control/trips.h"
#include "engine/ops/sequence/values.h"

#include <inttypes.h>

typedef struct scan_params {
    tc_body body;
    bool batched;
    size_t scanned_count;
    /* Each is empty, for zeros, or has an entry for each scanned input or scan output. */
    tc_ints input_axes, input_directions, output_axes, output_directions;
} scan_params;

static int64_t entry(tc_ints list, size_t index) {
    return list.count ? list.items[index] : 0;
}

static tc_status parse_list(tc_parse *p, const char *name, size_t count, tc_ints *list) {
    *list = tc_attribute_ints(p, name);
    TC_REQUIRE(list->count == 0 || list->count == count, "%s must have %zu entries, but has %zu",
               name, count, list->count);
    return TERCEL_OK;
}

static tc_status parse_directions(tc_parse *p, const char *name, size_t count, tc_ints *list) {
    TC_TRY(parse_list(p, name, count, list));
    for (size_t i = 0; i < list->count; i++)
        TC_REQUIRE(list->items[i] == 0 || list->items[i] == 1,
                   "%s holds %" PRId64 ", but must hold 0 or 1", name, list->items[i]);
    return TERCEL_OK;
}

static tc_status parse_scan(tc_parse *p, void *params) {
    scan_params *scan = params;
    tc_body *body = &scan->body;
    scan->batched = p->opset < 9;
    size_t given;
    TC_TRY(tc_count_given_inputs(p->node, scan->batched, &given));
    const int64_t scanned = tc_attribute_int(p, "num_scan_inputs", 0);
    TC_REQUIRE(scanned >= 1 && (uint64_t)scanned <= given,
               "num_scan_inputs must be from 1 to %zu, not %" PRId64, given, scanned);
    scan->scanned_count = (size_t)scanned;
    body->carried_count = given - scan->scanned_count;
    TC_TRY(tc_parse_subgraph(p, "body", given, TC_MAX(body->carried_count, p->node->output_count),
                             &body->graph));
    TC_TRY(tc_describe_stacked_outputs(p, body));
    if (scan->batched) return parse_directions(p, "directions", scanned, &scan->input_directions);
    TC_TRY(parse_list(p, "scan_input_axes", scanned, &scan->input_axes));
    TC_TRY(parse_directions(p, "scan_input_directions", scanned, &scan->input_directions));
    TC_TRY(parse_list(p, "scan_output_axes", body->stacked_count, &scan->output_axes));
    return parse_directions(p, "scan_output_directions", body->stacked_count,
                            &scan->output_directions);
}

/* A scanned input and its axis. */
typedef struct source {
    tc_tensor tensor;
    int axis;
} source;

/* Checks the scanned inputs, and gives the body room for a slice of each. */
static tc_status open_sources(tc_trips *trips, source **opened, int64_t *length) {
    const tc_call *call = trips->call;
    const scan_params *scan = call->params;
    TC_NEW(*opened, call->scratch, scan->scanned_count);
    for (size_t i = 0; i < scan->scanned_count; i++) {
        source *from = &(*opened)[i];
        from->tensor = *call->inputs[scan->batched + scan->body.carried_count + i];
        TC_TRY(tc_expect_type(&from->tensor, "a scan input", TC_ELEMENTS));
        if (scan->batched) from->tensor.shape = tc_shape_without(from->tensor.shape, 0);
        const tc_shape *shape = &from->tensor.shape;
        TC_TRY(tc_resolve_axis(entry(scan->input_axes, i), shape->rank, &from->axis));
        if (i == 0) *length = shape->dims[from->axis];
        TC_REQUIRE(shape->dims[from->axis] == *length,
                   "scan input %zu has %" PRId64 " steps, but the first has %" PRId64, i,
                   shape->dims[from->axis], *length);
        tc_tensor *slice = &trips->inputs[scan->body.carried_count + i];
        *slice = (tc_tensor){from->tensor.type, tc_shape_without(*shape, from->axis)};
        if (*length > 0)
            TC_TRY_MEMORY(slice->data = tc_pool_zeroed(call->scratch, tc_bytes(slice), 1));
    }
    return TERCEL_OK;
}

static tc_status sweep(tc_trips *trips, const source *sources, int64_t length, int64_t position) {
    const scan_params *scan = trips->call->params;
    TC_TRY(tc_check_trips(trips->call, length));
    for (int64_t step = 0; step < length; step++) {
        for (size_t i = 0; i < scan->scanned_count; i++)
            tc_read_slices(&sources[i].tensor, sources[i].axis,
                           entry(scan->input_directions, i) ? length - 1 - step : step, 1,
                           trips->inputs[scan->body.carried_count + i].data);
        TC_TRY(tc_trips_step(trips, position + step));
    }
    return TERCEL_OK;
}

static tc_status run_single(tc_trips *trips) {
    const tc_call *call = trips->call;
    const scan_params *scan = call->params;
    source *sources;
    int64_t length = 0;
    TC_TRY(open_sources(trips, &sources, &length));
    for (size_t i = 0; i < scan->body.carried_count; i++) trips->inputs[i] = *call->inputs[i];
    TC_TRY(sweep(trips, sources, length, 0));
    for (size_t i = 0; i < scan->body.carried_count; i++)
        TC_TRY(tc_clone_to_output(call, i, &trips->inputs[i]));
    for (size_t i = 0; i < scan->body.stacked_count; i++)
        TC_TRY(tc_trips_unstack(trips, i, length, entry(scan->output_axes, i),
                                entry(scan->output_directions, i) != 0));
    return TERCEL_OK;
}

static tc_tensor batch_item(const tc_tensor *batch, int64_t index) {
    tc_tensor item = {batch->type, tc_shape_without(batch->shape, 0), batch->data};
    if (tc_bytes(&item)) item.data = (char *)item.data + index * tc_bytes(&item);
    return item;
}

static tc_status check_batch(const tc_call *call, int64_t *batch) {
    *batch = call->inputs[1]->shape.dims[0];
    for (size_t i = 1; i < call->input_count; i++) {
        TC_TRY(tc_expect_type(call->inputs[i], "an input", TC_ELEMENTS));
        TC_TRY(tc_expect_rank(call->inputs[i], "an input", 1, TC_MAX_RANK));
        TC_REQUIRE(call->inputs[i]->shape.dims[0] == *batch,
                   "input %zu is %s, but the batch size is %" PRId64, i,
                   TC_TENSOR_TEXT(call->inputs[i]), *batch);
    }
    TC_TRY(tc_expect_type(call->inputs[0], "sequence_lens", TC_INTEGERS));
    TC_TRY(tc_expect_shape(call->inputs[0], "sequence_lens", TC_SHAPE(*batch)));
    return tc_check_trips(call, *batch);
}

static tc_status store_state(const tc_call *call, size_t index, int64_t item, tc_tensor state) {
    const tc_tensor place = batch_item(call->outputs[index], item);
    TC_TRY(tc_expect_same_type(&state, "a state variable", place.type));
    TC_TRY(tc_expect_shape(&state, "a state variable", place.shape));
    if (state.type == TERCEL_STRING) TC_TRY(tc_tensor_clone(call->payload, &state, &state));
    tc_write_slices(call->outputs[index], 0, item, 1, state.data);
    return TERCEL_OK;
}

static tc_status run_batch_item(tc_trips *trips, source *sources, int64_t item, int64_t longest) {
    const tc_call *call = trips->call;
    const scan_params *scan = call->params;
    const size_t states = scan->body.carried_count;
    const int64_t length = call->inputs[0] ? tc_integer_at(call->inputs[0], item) : longest;
    TC_REQUIRE(length >= 0 && length <= longest,
               "sequence_lens must be from 0 to %" PRId64 ", but holds %" PRId64, longest, length);
    for (size_t i = 0; i < states; i++) trips->inputs[i] = batch_item(call->inputs[1 + i], item);
    for (size_t i = 0; i < scan->scanned_count; i++)
        sources[i].tensor = batch_item(call->inputs[1 + states + i], item);
    TC_TRY(sweep(trips, sources, length, item * longest));
    for (size_t i = 0; i < TC_MIN(states, call->output_count); i++)
        TC_TRY(store_state(call, i, item, trips->inputs[i]));
    return TERCEL_OK;
}

static tc_status run_batch(tc_trips *trips) {
    const tc_call *call = trips->call;
    const size_t states = trips->body->carried_count;
    source *sources;
    int64_t batch, longest = 0;
    TC_TRY(check_batch(call, &batch));
    TC_TRY(open_sources(trips, &sources, &longest));
    for (size_t i = 0; i < states; i++) {
        const tc_tensor *state = call->inputs[1 + i];
        trips->inputs[i] = (tc_tensor){state->type, tc_shape_without(state->shape, 0)};
        TC_TRY(tc_copy_to_output(call, i, state));
    }
    for (int64_t item = 0; item < batch; item++)
        TC_TRY(run_batch_item(trips, sources, item, longest));
    for (size_t i = states; i < call->output_count; i++) {
        TC_TRY(tc_trips_unstack(trips, i - states, batch * longest, 0, false));
        call->outputs[i]->shape.dims[0] = longest;
        TC_TRY(tc_shape_insert(&call->outputs[i]->shape, 0, batch));
    }
    return TERCEL_OK;
}

static tc_status run_scan(const tc_call *call) {
    const scan_params *scan = call->params;
    tc_trips trips;
    TC_TRY(tc_trips_start(&trips, call, &scan->body));
    return scan->batched ? run_batch(&trips) : run_single(&trips);
}

/* clang-format off */
TC_OPERATOR(ONNX, Scan, .since = 8, .inputs = {0, TC_MANY}, .outputs = {1, TC_MANY}, .params_size = sizeof(scan_params), .parse = parse_scan, .run = run_scan);
/* clang-format on */
