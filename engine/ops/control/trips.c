/* Carried values and stacked outputs. */
#include "engine/ops/control/trips.h"

#include "engine/graph/subgraph.h"
#include "engine/ops/control/dry_run.h"
#include "engine/ops/sequence/values.h"

#include <inttypes.h>
#include <string.h>

/* The next value may point into the current one, so the two take turns in two pools. */
typedef struct tc_carried {
    tc_pool pools[2];
    int current;
    /* The members of the current value, if it is a sequence in pools[current]. */
    TC_LIST(const tc_tensor *) members;
} tc_carried;

typedef struct tc_stack {
    tc_tensor item; /* its data is that of all items, and NULL before the first */
    int64_t capacity;
} tc_stack;

/* What the file says of one item of a stacked output. */
typedef struct tc_declared_item {
    tercel_type type; /* TERCEL_UNDEFINED if it does not say */
    bool has_shape;
    tc_shape shape; /* free dimensions are negative */
} tc_declared_item;

tc_status tc_parse_subgraph(tc_parse *p, const char *name, size_t inputs, size_t outputs,
                            const tc_graph **graph) {
    tc_require_attribute(p, name);
    *graph = tc_attribute_graph(p, name);
    TC_TRY(p->status);
    TC_REQUIRE(tc_subgraph_input_count(*graph) == inputs, "%s must take %zu inputs, but takes %zu",
               name, inputs, tc_subgraph_input_count(*graph));
    TC_REQUIRE(tc_subgraph_output_count(*graph) >= outputs,
               "%s must give %zu outputs, but gives %zu", name, outputs,
               tc_subgraph_output_count(*graph));
    return TERCEL_OK;
}

tc_status tc_count_given_inputs(const tc_node *node, size_t first, size_t *count) {
    const size_t end = TC_MAX(node->input_count - node->capture_count, first);
    for (size_t i = first; i < end; i++) TC_REQUIRE(node->inputs[i], "input %zu is required", i);
    *count = end - first;
    return TERCEL_OK;
}

tc_status tc_read_condition(const tc_tensor *tensor, bool *condition) {
    TC_TRY(tc_expect_type(tensor, "the condition", TC_BOOLS));
    TC_TRY(tc_expect_scalar(tensor, "the condition"));
    *condition = !tensor || tc_integer_at(tensor, 0) != 0;
    return TERCEL_OK;
}

tc_status tc_check_trips(const tc_call *call, int64_t trips) {
    const size_t limit = call->settings->limits->loop_trips;
    if ((uint64_t)trips <= limit) return TERCEL_OK;
    return TC_FAIL(TERCEL_ERROR_LIMIT, "it has not ended after %zu trips, which is the limit",
                   limit);
}

/* Fills in what `port` knows. `stacked` says that it has the axis of the trips in front. */
static void apply_port(const tercel_port *port, bool stacked, tc_declared_item *item) {
    if (!port) return;
    if (tc_type_is(port->type, TC_ELEMENTS)) item->type = port->type;
    if (!port->has_shape || port->rank < stacked || port->rank > TC_MAX_RANK) return;
    const int rank = (int)port->rank - stacked;
    const bool refines = item->has_shape && item->shape.rank == rank;
    for (int axis = 0; axis < rank; axis++)
        if (!refines || port->shape[axis + stacked] >= 0)
            item->shape.dims[axis] = port->shape[axis + stacked];
    item->shape.rank = rank;
    item->has_shape = true;
}

tc_status tc_describe_stacked_outputs(tc_parse *p, tc_body *body) {
    const size_t first = body->first_carried_output + body->carried_count;
    body->stacked_count = tc_subgraph_output_count(body->graph) - first;
    tc_declared_item *items;
    TC_NEW(items, p->graph->pool, body->stacked_count);
    for (size_t i = 0; i < body->stacked_count; i++) {
        const size_t output = body->carried_count + i;
        if (output < p->node->output_count)
            apply_port(p->node->outputs[output]->declared, true, &items[i]);
        apply_port(body->graph->sink->inputs[first + i]->declared, false, &items[i]);
    }
    body->declared_items = items;
    return TERCEL_OK;
}

/* Pool blocks of TC_ALIGNMENT bytes or more, as chunks are, have that alignment. */
static void *take_from_pool(void *pool, size_t bytes, size_t alignment) {
    return tc_pool_uninitialized(pool, TC_MAX(bytes, alignment), 1);
}

static void leave_in_pool(void *pool TC_UNUSED, void *memory TC_UNUSED) {}

tc_status tc_trips_start(tc_trips *trips, const tc_call *call, const tc_body *body) {
    *trips = (tc_trips){call, body,
                        .scratch = {TERCEL_INIT(tercel_allocator), .allocate = take_from_pool,
                                    .release = leave_in_pool, .user = call->scratch}};
    TC_NEW(trips->inputs, call->scratch, tc_subgraph_input_count(body->graph));
    TC_NEW(trips->outputs, call->scratch, tc_subgraph_output_count(body->graph));
    TC_NEW(trips->carried, call->scratch, body->carried_count);
    TC_NEW(trips->stacks, call->scratch, body->stacked_count);
    for (size_t i = 0; i < body->carried_count; i++)
        trips->carried[i].pools[0] = trips->carried[i].pools[1] = (tc_pool){&trips->scratch};
    return TERCEL_OK;
}

static bool extends_members(const tc_carried *carried, const tc_tensor *next) {
    const size_t count = carried->members.count;
    return count > 0 && next->type == TERCEL_SEQUENCE && (size_t)tc_count(next) >= count &&
           memcmp(next->data, carried->members.items, count * sizeof(tc_tensor *)) == 0;
}

/* A sequence that was only appended to keeps its members, or building one would be quadratic. */
static tc_status carry(tc_carried *carried, const tc_tensor *next, tc_tensor *value) {
    if (!extends_members(carried, next)) {
        carried->current = !carried->current;
        tc_pool_rewind(&carried->pools[carried->current]);
        memset(&carried->members, 0, sizeof carried->members);
    }
    tc_pool *pool = &carried->pools[carried->current];
    if (next->type != TERCEL_SEQUENCE || tc_count(next) == 0)
        return tc_tensor_clone(pool, next, value);
    for (size_t i = carried->members.count; i < (size_t)tc_count(next); i++) {
        const tc_tensor *member;
        TC_TRY(tc_clone_member(pool, tc_members(next)[i], &member));
        TC_PUSH(pool, &carried->members, member);
    }
    *value = (tc_tensor){TERCEL_SEQUENCE, next->shape, carried->members.items};
    return TERCEL_OK;
}

static tc_status reserve(const tc_call *call, tc_stack *stack, int64_t count) {
    if (stack->item.data && count <= stack->capacity) return TERCEL_OK;
    tc_tensor whole = stack->item;
    TC_TRY(tc_shape_insert(&whole.shape, 0, count));
    TC_TRY(tc_tensor_check(&whole, call->settings->limits->tensor_bytes));
    const int64_t capacity = TC_MAX(count, 2 * stack->capacity);
    void *data = tc_pool_zeroed(call->scratch, capacity, tc_bytes(&stack->item));
    TC_TRY_MEMORY(data);
    if (stack->item.data) memcpy(data, stack->item.data, stack->capacity * tc_bytes(&stack->item));
    stack->item.data = data;
    stack->capacity = capacity;
    return TERCEL_OK;
}

static tc_status push(const tc_call *call, tc_stack *stack, int64_t position, tc_tensor item) {
    TC_TRY(tc_expect_type(&item, "it", TC_ELEMENTS));
    if (!stack->item.data) stack->item = (tc_tensor){item.type, item.shape};
    TC_REQUIRE(item.type == stack->item.type && tc_shape_equal(&item.shape, &stack->item.shape),
               "it changes from %s to %s", TC_TENSOR_TEXT(&stack->item), TC_TENSOR_TEXT(&item));
    TC_TRY(reserve(call, stack, position + 1));
    if (item.type == TERCEL_STRING) TC_TRY(tc_tensor_clone(call->payload, &item, &item));
    const size_t bytes = tc_bytes(&item);
    if (bytes) memcpy((char *)stack->item.data + position * bytes, item.data, bytes);
    return TERCEL_OK;
}

tc_status tc_trips_step(tc_trips *trips, int64_t position) {
    const tc_body *body = trips->body;
    TC_TRY_IN(trips->call->subgraphs->run(trips->call, body->graph, trips->inputs, trips->outputs),
              "trip %" PRId64, position);
    const tc_tensor *next = trips->outputs + body->first_carried_output;
    for (size_t i = 0; i < body->stacked_count; i++)
        TC_TRY_IN(push(trips->call, &trips->stacks[i], position, next[body->carried_count + i]),
                  "scan output %zu", i);
    for (size_t i = 0; i < body->carried_count; i++)
        TC_TRY(carry(&trips->carried[i], &next[i], &trips->inputs[body->first_carried_input + i]));
    return TERCEL_OK;
}

static bool is_complete(const tc_declared_item *item) {
    for (int axis = 0; axis < item->shape.rank; axis++)
        if (item->shape.dims[axis] < 0) return false;
    return item->type && item->has_shape;
}

/* The item that a trip would have given. A dry run fills in what the file leaves open. */
static tc_status infer_item(tc_trips *trips, size_t index, tc_tensor *item) {
    const tc_body *body = trips->body;
    const tc_declared_item *declared = &body->declared_items[index];
    *item = (tc_tensor){declared->type, declared->shape};
    if (is_complete(declared)) return TERCEL_OK;
    if (!trips->has_dry_run)
        TC_TRY(tc_dry_run(trips->call, body->graph, trips->inputs, trips->outputs));
    trips->has_dry_run = true;
    const tc_tensor *found =
        &trips->outputs[body->first_carried_output + body->carried_count + index];
    const bool is_tensor = tc_type_is(found->type, TC_ELEMENTS);
    if (!item->type) item->type = is_tensor ? found->type : TERCEL_FLOAT32;
    if (is_tensor && !declared->has_shape) item->shape = found->shape;
    for (int axis = 0; axis < item->shape.rank; axis++)
        if (item->shape.dims[axis] < 0)
            item->shape.dims[axis] =
                found->shape.rank == item->shape.rank ? found->shape.dims[axis] : 0;
    return TERCEL_OK;
}

tc_status tc_trips_unstack(tc_trips *trips, size_t index, int64_t count, int64_t axis,
                           bool reversed) {
    const tc_call *call = trips->call;
    const size_t output = trips->body->carried_count + index;
    if (output >= call->output_count) return TERCEL_OK;
    tc_stack *stack = &trips->stacks[index];
    if (!stack->item.data) TC_TRY(infer_item(trips, index, &stack->item));
    TC_TRY(reserve(call, stack, count));
    tc_shape shape = stack->item.shape;
    int resolved;
    TC_TRY(tc_resolve_axis(axis, shape.rank + 1, &resolved));
    TC_TRY(tc_shape_insert(&shape, resolved, count));
    TC_TRY(tc_make_output(call, output, stack->item.type, shape));
    const size_t bytes = tc_bytes(&stack->item);
    for (int64_t i = 0; bytes && i < count; i++)
        tc_write_slices(call->outputs[output], resolved, reversed ? count - 1 - i : i, 1,
                        (const char *)stack->item.data + i * bytes);
    return TERCEL_OK;
}
