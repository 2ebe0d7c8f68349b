/* Runs each node as a model of its own on the reference's tensors, so that an error shows only in
 * the node that makes it. That model is also the case that is saved of the culprit. */
#include "tools/accuracy/cases.h"
#include "tools/accuracy/compare.h"
#include "tools/edit/inference.h"

/* A node, with those before it whose results the reference lacks or that only prepare weights. */
typedef struct part {
    const tc_node *node;
    TC_LIST(tc_value *) outputs; /* of the node: those that can be checked */
    TC_LIST(const tc_node *) nodes;
    size_t span;
    tc_document document;
    tc_tensor *inputs, *expected;
} part;

static void note_if_from_constants(const tc_comparing *c, const tc_node *node) {
    bool constant = !tc_node_has_trait(node, TC_OP_RANDOM);
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_value *input = node->inputs[i];
        constant &= !input || input->constant || c->records[input->id].from_constants;
    }
    for (size_t i = 0; i < node->output_count; i++)
        c->records[node->outputs[i]->id].from_constants = constant;
}

/* Weights stay constant, as they must for the node to get the kernel that it has in the model. */
static bool is_fed(const tc_comparing *c, const tc_value *value) {
    const tc_record *record = &c->records[value->id];
    return !value->producer || (record->has_reference && !record->from_constants &&
                                tc_type_is(record->type, TC_ELEMENTS));
}

/* Likewise, a quantized layer gets its integer kernel only together with its dequantizers. */
static bool belongs_to(const tc_node *node, const tc_value *input) {
    return TC_NODE_IS_ANY(node, TC_ONNX_Conv, TC_ONNX_ConvTranspose, TC_ONNX_Gemm,
                          TC_ONNX_MatMul) &&
           TC_NODE_IS_ANY(input->producer, TC_ONNX_DequantizeLinear, TC_MS_DequantizeLinear);
}

static tc_status gather_nodes(tc_comparing *c, part *p) {
    bool *needed;
    TC_NEW(needed, &c->scratch, c->document.graph->node_count);
    needed[p->node->id] = true;
    const tc_node *first = p->node;
    for (size_t open = 1;; first = first->previous) {
        if (!needed[first->id]) continue;
        for (size_t i = 0; i < first->input_count; i++) {
            const tc_value *input = first->inputs[i];
            const bool belongs = input && belongs_to(first, input);
            if (!input || (!belongs && is_fed(c, input)) || needed[input->producer->id]) continue;
            needed[input->producer->id] = true;
            p->span += !belongs && !c->records[input->id].from_constants;
            open++;
        }
        if (--open == 0) break;
    }
    for (const tc_node *node = first; node != p->node->next; node = node->next)
        if (needed[node->id]) TC_PUSH(&c->scratch, &p->nodes, node);
    return TERCEL_OK;
}

/* `value` is the part's copy of `original`. */
static tc_status give_reference(tc_comparing *c, const part *p, const tc_value *original,
                                tc_value *value, tc_tensor *tensor) {
    TC_TRY(tc_fetch_reference(c, original, &c->scratch, c->records[original->id].type, tensor));
    if (!original->producer) return TERCEL_OK;
    return tc_declare(p->document.graph, value, tensor->type, &tensor->shape, NULL);
}

static const tc_value *original_of(const part *p, const tc_value *input) {
    const tc_node *copy = p->document.graph->first;
    for (size_t n = 0; n < p->nodes.count; n++, copy = copy->next)
        for (size_t i = 0; i < copy->input_count; i++)
            if (copy->inputs[i] == input) return p->nodes.items[n]->inputs[i];
    return input; /* not reached: a part has only the inputs that its nodes read */
}

static tc_status cut_out(tc_comparing *c, part *p) {
    p->document = c->document;
    TC_TRY(gather_nodes(c, p));
    TC_TRY(tc_graph_copy_part(&c->scratch, c->document.graph, p->nodes.items, p->nodes.count,
                              p->outputs.items, p->outputs.count, &p->document.graph));
    const tc_graph *graph = p->document.graph;
    TC_NEW(p->inputs, &c->scratch, graph->inputs.count);
    TC_NEW(p->expected, &c->scratch, p->outputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        tc_value *input = graph->inputs.items[i];
        TC_TRY(give_reference(c, p, original_of(p, input), input, &p->inputs[i]));
    }
    for (size_t i = 0; i < p->outputs.count; i++)
        TC_TRY(give_reference(c, p, p->outputs.items[i], graph->sink->inputs[i], &p->expected[i]));
    return TERCEL_OK;
}

static tc_status save_case(tc_comparing *c, const part *p, const tercel_model *model) {
    const tc_data_set data = {&model->ports, p->inputs, p->expected};
    return tc_save_case(&c->scratch, c->spec.case_folder, &p->document, &data);
}

/* An output that nothing reads is held against a node only if it has no other. Runtimes differ in
 * what they leave in such as Dropout's mask. */
static bool is_spare(const tc_value *output) {
    const tc_node *node = output->producer;
    for (size_t i = 0; output->use_count == 0 && i < node->output_count; i++)
        if (node->outputs[i]->use_count) return true;
    return false;
}

static tc_status record(tc_comparing *c, const part *p, const tc_trial *trial) {
    tc_judgement judgement;
    TC_TRY(tc_judge(c, &c->scratch, p->span > 1 ? TC_SEVERAL_NODES : TC_ONE_NODE, &trial->results,
                    p->expected, &judgement));
    const tercel_difference *earlier = c->result->culprit;
    for (size_t i = 0; i < p->outputs.count; i++) {
        tercel_difference *difference = c->records[p->outputs.items[i]->id].difference;
        difference->own = judgement.verdicts[i].distance;
        difference->wrong = judgement.verdicts[i].wrong && !is_spare(p->outputs.items[i]);
        if (difference->wrong) difference->channel = judgement.verdicts[i].channel;
        difference->span = p->span;
        if (difference->wrong && !c->result->culprit) c->result->culprit = difference;
    }
    if (c->result->culprit == earlier) return TERCEL_OK;
    if (judgement.detections) c->culprit_detections = *judgement.detections;
    return c->spec.case_folder ? save_case(c, p, trial->model) : TERCEL_OK;
}

static tc_status try_node(tc_comparing *c, const tc_node *node) {
    part p = {node, .span = 1};
    for (size_t i = 0; i < node->output_count; i++) {
        const tc_record *known = &c->records[node->outputs[i]->id];
        if (known->has_reference && tc_type_is(known->type, TC_ELEMENTS))
            TC_PUSH(&c->scratch, &p.outputs, node->outputs[i]);
    }
    if (p.outputs.count == 0 || tc_node_has_trait(node, TC_OP_RANDOM)) return TERCEL_OK;
    tercel_options options = tc_quiet_options(c);
    /* The graph holds these already. Alone, any NMS would pass for the last stage. */
    options.score_threshold = options.iou_threshold = NULL;
    /* Alone, any layer would be the last, and so be spared the float16 of its result. */
    TC_TRY_MEMORY(options.disable = tc_pool_join(&c->scratch, c->document.graph->settings->disable,
                                                 ",finish-layers"));
    tc_trial trial;
    TC_TRY(cut_out(c, &p));
    const tc_status status =
        tc_run_trial(c, &c->scratch, &p.document, &options, NULL, p.inputs, &trial);
    if (status == TERCEL_OK) return record(c, &p, &trial);
    /* The reference's tensors may not suit the node: another runtime's may have other shapes. */
    if (status != TERCEL_ERROR_INVALID && status != TERCEL_ERROR_UNSUPPORTED) return status;
    if (c->untried++ == 0)
        TC_TRY_MEMORY(c->obstacle = tc_pool_format(&c->work, "%s", tc_message_buffer()));
    return TERCEL_OK;
}

tc_status tc_isolate_nodes(tc_comparing *c) {
    TC_FOR_NODES (node, c->document.graph) {
        note_if_from_constants(c, node);
        tc_pool_rewind(&c->scratch);
        TC_TRY(try_node(c, node));
        TC_TRY(tc_report_progress(c, 1));
    }
    return TERCEL_OK;
}
