/* Loop. */
#include "engine/ops/control/loop.h"

#include "engine/ops/sequence/values.h"

static tc_status parse_loop(tc_parse *p, void *params) {
    tc_loop_params *body = params;
    *body = (tc_body){.first_carried_input = TC_LOOP_FIRST_CARRIED, .first_carried_output = 1};
    TC_TRY(tc_count_given_inputs(p->node, TC_LOOP_FIRST_CARRIED, &body->carried_count));
    TC_TRY(tc_parse_subgraph(p, "body", TC_LOOP_FIRST_CARRIED + body->carried_count,
                             1 + TC_MAX(body->carried_count, p->node->output_count), &body->graph));
    return tc_describe_stacked_outputs(p, body);
}

tc_shape tc_counter_shape(const tc_graph *body, size_t input) {
    const tercel_port *port = body->inputs.items[input]->declared;
    return port && port->has_shape && port->rank == 1 ? TC_SHAPE(1) : (tc_shape){0};
}

/* As in ONNX Runtime and in ONNX's reference, the body's condition counts even when the node
 * has none. */
static tc_status make_trips(tc_trips *trips, int64_t *trip, bool *going) {
    const tc_call *call = trips->call;
    const tc_tensor *trip_count = tc_input(call, TC_LOOP_TRIP_COUNT);
    TC_TRY(tc_expect_type(trip_count, "M", TC_INTEGERS));
    TC_TRY(tc_expect_scalar(trip_count, "M"));
    TC_TRY(tc_read_condition(tc_input(call, TC_LOOP_CONDITION), going));
    const int64_t most = trip_count ? tc_integer_at(trip_count, 0) : INT64_MAX;
    for (; *going && *trip < most; ++*trip) {
        TC_TRY(tc_check_trips(call, *trip + 1));
        TC_TRY(tc_trips_step(trips, *trip));
        TC_TRY(tc_read_condition(&trips->outputs[0], going));
    }
    return TERCEL_OK;
}

static tc_status run_loop(const tc_call *call) {
    const tc_loop_params *body = call->params;
    tc_trips trips;
    int64_t trip = 0;
    bool going = true;
    TC_TRY(tc_trips_start(&trips, call, body));
    trips.inputs[0] = (tc_tensor){TERCEL_INT64, tc_counter_shape(body->graph, 0), &trip};
    trips.inputs[1] = (tc_tensor){TERCEL_BOOL, tc_counter_shape(body->graph, 1), &going};
    tc_tensor *carried = trips.inputs + TC_LOOP_FIRST_CARRIED;
    for (size_t i = 0; i < body->carried_count; i++)
        carried[i] = *call->inputs[TC_LOOP_FIRST_CARRIED + i];
    TC_TRY(make_trips(&trips, &trip, &going));
    for (size_t i = 0; i < body->carried_count; i++)
        TC_TRY(tc_clone_to_output(call, i, &carried[i]));
    for (size_t i = 0; i < body->stacked_count; i++)
        TC_TRY(tc_trips_unstack(&trips, i, trip, 0, false));
    return TERCEL_OK;
}

/* clang-format off */
TC_OPERATOR(ONNX, Loop, .since = 1, .inputs = {0, TC_MANY}, .outputs = {1, TC_MANY}, .params_size = sizeof(tc_loop_params), .parse = parse_loop, .run = run_loop);
/* clang-format on */
