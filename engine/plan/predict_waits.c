/* How often a run will wait for the device, told before any run. The segments after the first are
 * rehearsed with made-up counts, since one of their nodes may have to leave the device. */
#include "engine/plan/plan.h"

/* Of detections, say. With none or one, reductions over them would fold away. */
enum { MADE_UP_COUNT = 2 };

typedef struct forecast {
    const tc_schedule *schedule;
    const tc_devices *devices;
    tc_pool *pool;
    tc_plan_port *ports; /* by slot: the value as the plan that computes it has it */
    const tc_tensor *inputs;
} forecast;

static void free_plan(void *plan) {
    tc_free_plan(plan);
}

static const tc_plan_port *port_of(const forecast *f, const tc_value *value) {
    return &f->ports[tc_slot_index(f->schedule, value)];
}

/* The type stays undefined if the value is unknown, or is a key that is no count. */
static tc_status imagine(const forecast *f, const tc_stage_input *input, tc_tensor *tensor) {
    const tc_value *planned = port_of(f, input->value)->value;
    if (planned)
        *tensor = planned->tensor;
    else if (!input->value->producer)
        *tensor = f->inputs[tc_slot_index(f->schedule, input->value)];
    if (!input->is_key || (planned && planned->constant)) return TERCEL_OK;
    if (!tc_type_is(tensor->type, TC_INTEGERS) || tc_count(tensor) != 1) {
        tensor->type = TERCEL_UNDEFINED;
        return TERCEL_OK;
    }
    TC_TRY_MEMORY(tensor->data = tc_pool_zeroed(f->pool, tc_bytes(tensor), 1));
    tc_set_integer(tensor, 0, MADE_UP_COUNT);
    return TERCEL_OK;
}

/* `plan` stays NULL if the segment cannot be predicted. */
static tc_status rehearse(const forecast *f, const tc_stage *segment, tc_plan **plan) {
    tc_tensor *inputs;
    TC_NEW(inputs, f->pool, segment->inputs.count);
    for (size_t i = 0; i < segment->inputs.count; i++) {
        TC_TRY(imagine(f, &segment->inputs.items[i], &inputs[i]));
        if (inputs[i].type == TERCEL_UNDEFINED) return TERCEL_OK;
    }
    const tc_node *culprit;
    const tc_status status = tc_rehearse_plan(segment, inputs, f->devices, plan, &culprit);
    if (status == TERCEL_OK) return tc_pool_defer(f->pool, free_plan, *plan);
    return status == TERCEL_ERROR_MEMORY ? status : TERCEL_OK;
}

static bool begins_with_download(const forecast *f, const tc_stage *segment, const tc_plan *plan) {
    for (size_t i = 0; i < segment->inputs.count; i++) {
        const tc_plan_port *source = port_of(f, segment->inputs.items[i].value);
        if (source->value && source->side == TC_DEVICE && plan->inputs[i].side == TC_HOST &&
            (segment->inputs.items[i].is_key || plan->inputs[i].value->use_count))
            return true;
    }
    return false;
}

/* What cannot be predicted is taken to wait once in each stage, those of its subgraphs too. */
static size_t guess_waits(const tc_stage *stage) {
    size_t waits = 1;
    for (size_t s = 0; s < stage->subgraphs.count; s++)
        for (size_t i = 1; i < stage->subgraphs.items[s]->length; i++)
            waits += guess_waits(stage->subgraphs.items[s]->stages.items[i]);
    return waits;
}

static bool reads_sizes_back(const tc_stage *stage, const tc_plan *plan) {
    const tc_plan_port *sizes = &plan->outputs[stage->outputs.count];
    return tc_is_merged(stage) && sizes->side == TC_DEVICE && !sizes->value->constant;
}

/* Takes the widest segment that begins at `*stage` and can be rehearsed. */
static tc_status rehearse_widest(const forecast *f, const tc_stage **stage, tc_plan **plan) {
    for (const tc_stage *merged = (*stage)->wider; merged; merged = merged->wider) {
        TC_TRY(rehearse(f, merged, plan));
        if (!*plan) continue;
        *stage = merged;
        return TERCEL_OK;
    }
    return rehearse(f, *stage, plan);
}

tc_status tc_predict_waits(const tc_stage *first, const tc_tensor *inputs, const tc_plan *first_plan,
                           const tc_devices *devices, tc_pool *pool, size_t *waits) {
    const tc_schedule *schedule = first->schedule;
    forecast f = {.schedule = schedule, .devices = devices, .pool = pool, .inputs = inputs};
    TC_NEW(f.ports, pool, schedule->slots.count);
    *waits = 0;
    const tc_stage *stage;
    for (size_t s = 0; s < schedule->length; s += stage->parts) {
        stage = s == 0 ? first : schedule->stages.items[s];
        tc_plan *rehearsed = NULL;
        if (s > 0 && !stage->dynamic) TC_TRY(rehearse_widest(&f, &stage, &rehearsed));
        const tc_plan *plan = s == 0 ? first_plan : rehearsed;
        if (!plan) {
            *waits += guess_waits(stage) - (s == 0);
            continue;
        }
        *waits += begins_with_download(&f, stage, plan) + plan->host_syncs +
                  reads_sizes_back(stage, plan);
        for (size_t i = 0; i < stage->outputs.count; i++)
            f.ports[tc_slot_index(schedule, stage->outputs.items[i])] = plan->outputs[i];
    }
    return TERCEL_OK;
}
