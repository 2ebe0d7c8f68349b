/* One model through the public API, with a watch on the memory around its inputs and outputs. */
#include "tests/support/harness.h"
#include "tests/support/list.h"

#include <stdlib.h>
#include <string.h>

/* As a float the filler is NaN, so an element that is never written cannot pass. The guard's size
 * leaves outputs aligned to any element but to no wide vector. */
enum { GUARD_BYTES = 1024 + 16, FILLER = 0xFF };

typedef struct session {
    test_graph *g;
    tercel_model *model;
    tercel_context *context;
    void **inputs;     /* each in a block of exactly its size, for the sanitizer to watch */
    uint8_t **outputs; /* NULL where not bound */
    const tc_tensor *like;
    size_t like_count;
} session;

static tc_tensor copy_output(test_graph *g, const tercel_tensor *from) {
    tc_tensor to = {from->type, {(int)from->rank}};
    for (size_t axis = 0; axis < from->rank; axis++) to.shape.dims[axis] = from->shape[axis];
    if (!tc_type_is(from->type, TC_CONTAINERS)) {
        to.data = (void *)from->data;
        cr_assert(tc_tensor_clone(g->pool, &to, &to) == TERCEL_OK);
        return to;
    }
    tc_tensor **members = to.data = test_allocate(g, tc_bytes(&to), 1);
    for (int64_t i = 0; i < tc_count(&to); i++) {
        members[i] = test_allocate(g, 1, sizeof to);
        *members[i] = copy_output(g, ((const tercel_tensor *const *)from->data)[i]);
    }
    return to;
}

static tc_status bind_inputs(session *s) {
    for (size_t i = 0; i < s->g->inputs.count; i++) {
        const test_value *input = s->g->inputs.items[i];
        const tc_tensor *from = &input->tensor;
        s->inputs[i] = test_allocated(malloc(TC_MAX(tc_bytes(from), 1)));
        memcpy(s->inputs[i], from->data, tc_bytes(from));
        const tercel_tensor tensor = {TERCEL_INIT(tercel_tensor), from->type,       TERCEL_HOST,
                                      (size_t)from->shape.rank,   from->shape.dims, s->inputs[i]};
        TC_TRY(tercel_context_set_input(s->context, input->name, &tensor));
    }
    return TERCEL_OK;
}

static tc_status bind_outputs(session *s) {
    for (size_t i = 0; i < s->like_count && i < s->g->outputs.count; i++) {
        if (!tc_type_is(s->like[i].type, TC_SCALARS)) continue;
        const size_t bytes = tc_bytes(&s->like[i]);
        s->outputs[i] = test_allocated(malloc(bytes + 2 * (size_t)GUARD_BYTES));
        TC_TRY(tercel_context_bind_output(s->context, s->g->outputs.items[i]->name, TERCEL_HOST,
                                          s->outputs[i] + GUARD_BYTES, bytes));
    }
    return TERCEL_OK;
}

static bool is_untouched(const uint8_t *guard) {
    return guard[0] == FILLER && memcmp(guard, guard + 1, GUARD_BYTES - 1) == 0;
}

static tc_status check_memory(const session *s) {
    for (size_t i = 0; i < s->g->inputs.count; i++) {
        const tc_tensor *input = &s->g->inputs.items[i]->tensor;
        if (memcmp(s->inputs[i], input->data, tc_bytes(input)) != 0)
            return TC_FAIL(TERCEL_ERROR_INTERNAL, "the run changed input %zu", i);
    }
    for (size_t i = 0; i < s->like_count; i++) {
        if (!s->outputs[i]) continue;
        const size_t bytes = tc_bytes(&s->like[i]);
        if (!is_untouched(s->outputs[i]) || !is_untouched(s->outputs[i] + GUARD_BYTES + bytes))
            return TC_FAIL(TERCEL_ERROR_INTERNAL, "the run wrote outside output %zu", i);
        if (bytes > 0 && tercel_context_output(s->context, i)->data != s->outputs[i] + GUARD_BYTES)
            return TC_FAIL(TERCEL_ERROR_INTERNAL, "output %zu is not where it was bound", i);
    }
    return TERCEL_OK;
}

static tc_status run_once(const session *s, test_result *result) {
    for (size_t i = 0; i < s->like_count; i++)
        if (s->outputs[i])
            memset(s->outputs[i], FILLER, tc_bytes(&s->like[i]) + 2 * (size_t)GUARD_BYTES);
    TC_TRY(tercel_context_run(s->context));
    TC_TRY(check_memory(s));
    result->output_count = tercel_model_output_count(s->model);
    result->outputs = test_allocate(s->g, result->output_count, sizeof *result->outputs);
    for (size_t i = 0; i < result->output_count; i++)
        result->outputs[i] = copy_output(s->g, tercel_context_output(s->context, i));
    return TERCEL_OK;
}

/* The second run takes other paths: a cached plan, a used arena, a captured CUDA graph. */
static tc_status run_again(const session *s, const test_result *first) {
    test_result second = {0};
    TC_TRY_IN(run_once(s, &second), "in the second run");
    for (size_t i = 0; i < second.output_count; i++) {
        const char *difference =
            test_difference(s->g, &second.outputs[i], &first->outputs[i], s->g->tolerance);
        if (difference)
            return TC_FAIL(TERCEL_ERROR_INTERNAL, "a second run changed output %zu: %s", i,
                           difference);
    }
    return TERCEL_OK;
}

static tc_status copy_plan(const session *s, test_result *result) {
    const tercel_plan_info *plan;
    TC_TRY(tercel_context_plan(s->context, &plan));
    result->plan = *plan;
    result->steps = test_allocate(s->g, plan->step_count, sizeof *result->steps);
    for (size_t i = 0; i < plan->step_count; i++) {
        tercel_step_info *step = &result->steps[i];
        *step = *tercel_context_step(s->context, i);
        const char **texts[] = {&step->name, &step->op, &step->kernel, &step->device,
                                &step->output};
        for (size_t j = 0; j < TC_COUNT(texts); j++) *texts[j] = test_format(s->g, "%s", *texts[j]);
    }
    return TERCEL_OK;
}

static tc_status load_and_run(session *s, tercel_string file, const tercel_options *options,
                              test_result *result) {
    TC_TRY(tercel_model_load_memory(file.data, file.size, options, &s->model));
    if (s->g->after_load) s->g->after_load(s->g, s->model);
    TC_TRY(tercel_context_create(s->model, NULL, &s->context));
    TC_TRY(bind_inputs(s));
    TC_TRY(bind_outputs(s));
    TC_TRY(run_once(s, result));
    if (s->like) TC_TRY(run_again(s, result));
    return copy_plan(s, result);
}

test_result test_run(test_graph *g, const tercel_options *options, const tc_tensor *like,
                     size_t like_count) {
    session s = {g, .inputs = test_allocate(g, g->inputs.count, sizeof *s.inputs),
                 .outputs = test_allocate(g, like_count, sizeof *s.outputs), like, like_count};
    test_result result = {0};
    result.status = load_and_run(&s, test_serialize(g), options, &result);
    result.message = test_format(g, "%s", result.status == TERCEL_OK ? "" : tercel_last_error());
    tercel_context_free(s.context);
    tercel_model_free(s.model);
    for (size_t i = 0; i < g->inputs.count; i++) free(s.inputs[i]);
    for (size_t i = 0; i < like_count; i++) free(s.outputs[i]);
    return result;
}
