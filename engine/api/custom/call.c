/* What a tercel_call holds, and the services that it offers. */
#include "engine/api/custom/call.h"

#include "engine/cpu/cpu.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

_Static_assert((int)TERCEL_MAX_RANK == (int)TC_MAX_RANK, "a result holds any shape");

TC_PRINTF(3)
static tercel_status fail(const tercel_call *call, tercel_status status, const char *format, ...) {
    tc_custom_call *c = (tc_custom_call *)call;
    if (c->parse && c->parse->status != TERCEL_OK) return status; /* a bad attribute came first */
    char text[TC_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    c->explained = true;
    return TC_FAIL(status, "%s", text);
}

/* Of an undefined type for the kinds that are not data. */
static tc_tensor as_tensor(const tc_attribute *a) {
    const tc_shape list = TC_SHAPE((int64_t)a->count), scalar = {0};
    switch (a->kind) {
    case TC_ATTRIBUTE_INT: return (tc_tensor){TERCEL_INT64, scalar, (void *)a->ints};
    case TC_ATTRIBUTE_INTS: return (tc_tensor){TERCEL_INT64, list, (void *)a->ints};
    case TC_ATTRIBUTE_FLOAT: return (tc_tensor){TERCEL_FLOAT32, scalar, (void *)a->floats};
    case TC_ATTRIBUTE_FLOATS: return (tc_tensor){TERCEL_FLOAT32, list, (void *)a->floats};
    case TC_ATTRIBUTE_STRING: return (tc_tensor){TERCEL_STRING, scalar, (void *)a->strings};
    case TC_ATTRIBUTE_STRINGS: return (tc_tensor){TERCEL_STRING, list, (void *)a->strings};
    case TC_ATTRIBUTE_TENSOR: return *a->tensor;
    default: return (tc_tensor){TERCEL_UNDEFINED};
    }
}

static tercel_tensor view_of(const tc_tensor *tensor, tercel_memory memory) {
    return (tercel_tensor){
        TERCEL_INIT(tercel_tensor),         .type = tensor->type,        .memory = memory,
        .rank = (size_t)tensor->shape.rank, .shape = tensor->shape.dims, .data = tensor->data};
}

static tc_status read_attribute(tc_pool *pool, const tc_attribute *attribute, tercel_type type,
                                bool single, const tercel_tensor **view) {
    struct {
        tc_tensor tensor;
        tercel_tensor view;
    } * kept;
    TC_NEW(kept, pool, 1);
    const tc_tensor *tensor = &kept->tensor;
    kept->tensor = as_tensor(attribute);
    TC_REQUIRE(tensor->type, "the attribute '%s' must hold numbers or text", attribute->name);
    TC_REQUIRE(!type || tensor->type == type, "the attribute '%s' must be %s, not %s",
               attribute->name, tc_type_name(type), tc_type_name(tensor->type));
    TC_REQUIRE(!single || (attribute->kind != TC_ATTRIBUTE_TENSOR && tc_count(tensor) == 1),
               "the attribute '%s' must be a single value, not a list or a tensor",
               attribute->name);
    kept->view = view_of(tensor, TERCEL_HOST);
    *view = &kept->view;
    return TERCEL_OK;
}

static const tercel_tensor *attribute(const tercel_call *call, const char *name, tercel_type type,
                                      bool single) {
    tc_parse *p = ((const tc_custom_call *)call)->parse;
    if (!p || p->status != TERCEL_OK || !name) return NULL;
    const tc_attribute *found = tc_node_attribute(p->node, name);
    const tercel_tensor *view = NULL;
    if (found) p->status = read_attribute(p->graph->pool, found, type, single, &view);
    return view;
}

static void parallel(const tercel_call *call, int64_t count, double item_cost, tercel_task *task,
                     const void *argument) {
    tc_queue *team = ((const tc_custom_call *)call)->team;
    if (count <= 0) return;
    if (team)
        tc_parallel(team, count, item_cost > 1 ? item_cost : 1, task, argument);
    else
        task(argument, 0, 0, count);
}

void tc_custom_call_start(tc_custom_call *c, const tc_custom_params *params) {
    c->view = (tercel_call){TERCEL_INIT(tercel_call),
                            .user = params->spec->user,
                            .opset = params->opset,
                            .params = params->theirs,
                            .threads = 1,
                            .fail = fail,
                            .attribute = attribute,
                            .parallel = parallel};
    c->parse = NULL;
    c->team = NULL;
    c->explained = false;
}

void tc_custom_call_show(tc_custom_call *c, const tc_operands *operands, tercel_memory memory) {
    for (size_t i = 0; i < TERCEL_MAX_OPERANDS; i++) {
        const tc_tensor *input = tc_operand(operands, i);
        c->input_list[i] = input ? &c->inputs[i] : NULL;
        c->output_list[i] = i < operands->output_count ? &c->outputs[i] : NULL;
        if (input) c->inputs[i] = view_of(input, memory);
    }
    for (size_t i = 0; i < operands->output_count; i++) {
        c->outputs[i] = (tercel_result){0};
        if (!operands->outputs) continue;
        const tc_tensor *output = operands->outputs[i];
        c->outputs[i] = (tercel_result){output->type, output->shape.rank, .data = output->data};
        memcpy(c->outputs[i].shape, output->shape.dims, sizeof output->shape.dims);
    }
    c->view.inputs = c->input_list;
    c->view.outputs = c->output_list;
    c->view.input_count = operands->input_count;
    c->view.output_count = operands->output_count;
}

tc_status tc_custom_call_end(const tc_custom_call *c, const char *function, tercel_status status) {
    if (status == TERCEL_OK) return TERCEL_OK;
    if (!c->explained) tc_message_set("the operator's %s failed with status %d", function, status);
    return (unsigned)status <= TERCEL_ERROR_INTERNAL ? status : TERCEL_ERROR_INVALID;
}

tc_status tc_custom_call_infer(tc_custom_call *c, const tc_operands *operands) {
    const tc_custom_params *params = operands->params;
    tc_operands blank = *operands;
    blank.outputs = NULL;
    tc_custom_call_start(c, params);
    tc_custom_call_show(c, &blank, TERCEL_HOST);
    return tc_custom_call_end(c, "shape rule", params->spec->infer(&c->view));
}
