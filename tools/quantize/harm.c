/* Finds the first layer of a quantized file that harms the results. The float graph is given the
 * quantized one's tensors up to some layer, and computes the rest itself. A bisection finds where
 * that starts to change the results too much. So it works for any form of file, as long as the
 * layers' outputs have kept their names. */
#include "tools/quantize/search.h"

#include "engine/api/handles.h"
#include "engine/graph/op.h"
#include "engine/passes/passes.h"
#include "tools/accuracy/watch.h"

#include <math.h>

/* A tensor that both graphs have, and that a layer of either makes. */
typedef struct junction {
    const tc_value *value;   /* in the float graph */
    const tc_node *layer;    /* the last there that leads to it */
    const char *counterpart; /* its name in the quantized graph */
    bool is_wanted;
    tc_tensor seen; /* in the quantized graph's last run */
} junction;

typedef struct inquiry {
    const tc_judging *judge;
    tc_pool pool, run_pool;
    TC_LIST(junction) junctions; /* in the float graph's order */
    tc_names by_counterpart;
    tercel_context *quantized;
} inquiry;

/* ---- Junctions ------------------------------------------------------------------------------- */

static bool is_layer(const tc_node *node) {
    return tc_node_has_trait(node, TC_OP_LAYER);
}

static const tc_node *layer_before(const tc_value *value) {
    const tc_node *node = value->producer;
    while (!is_layer(node) && tc_node_input(node, 0) && node->inputs[0]->producer)
        node = node->inputs[0]->producer;
    return is_layer(node) ? node : value->producer;
}

/* A layer's own rounding is part of it, and may stand for a ReLU. ONNX Runtime's QLinear operators
 * give only that, under a name of its own. */
static tc_status find_counterpart(inquiry *q, const tc_names *names, const tc_value *value,
                                  const tc_value **other) {
    const char *rounded = tc_pool_join(&q->pool, value->name, "_quantized");
    TC_TRY_MEMORY(rounded);
    *other = tc_names_find(names, rounded);
    if (*other && is_layer((*other)->producer)) return TERCEL_OK;
    *other = tc_names_find(names, value->name);
    if (*other && !is_layer(value->producer) && !is_layer((*other)->producer)) *other = NULL;
    const tc_node *next = *other ? tc_sole_consumer(*other) : NULL;
    if (next && TC_NODE_IS_ANY(next, TC_ONNX_QuantizeLinear, TC_MS_QuantizeLinear) &&
        *next->outputs[0]->name)
        *other = next->outputs[0];
    return TERCEL_OK;
}

static tc_status list_junctions(inquiry *q, const tc_graph *quantized) {
    tc_names names = {0};
    TC_FOR_NODES (node, quantized)
        if (node->output_count && *node->outputs[0]->name)
            TC_TRY(tc_names_set(&names, &q->pool, node->outputs[0]->name, node->outputs[0]));
    TC_FOR_NODES (node, q->judge->reference->graph) {
        const tc_value *other = NULL;
        if (node->output_count) TC_TRY(find_counterpart(q, &names, node->outputs[0], &other));
        if (!other) continue;
        const junction j = {.value = node->outputs[0],
                            .layer = layer_before(node->outputs[0]),
                            .counterpart = other->name};
        TC_PUSH(&q->pool, &q->junctions, j);
    }
    return TERCEL_OK;
}

static tercel_status keep_tensor(void *user, const tercel_origin *origin,
                                 const tercel_tensor *tensor) {
    inquiry *q = user;
    junction *j = tc_names_find(&q->by_counterpart, origin->name);
    tercel_memory memory;
    if (!j->is_wanted) return TERCEL_OK;
    TC_TRY(tc_import_header(tensor, SIZE_MAX, &j->seen, &memory));
    return tc_tensor_clone(&q->run_pool, &j->seen, &j->seen);
}

static tc_status watch_junctions(inquiry *q, const tc_document *quantized) {
    const char **names;
    TC_NEW(names, &q->pool, q->junctions.count);
    for (size_t i = 0; i < q->junctions.count; i++) {
        names[i] = q->junctions.items[i].counterpart;
        TC_TRY(tc_names_set(&q->by_counterpart, &q->pool, names[i], &q->junctions.items[i]));
    }
    const tercel_watch watch = {TERCEL_INIT(tercel_watch), .show = keep_tensor, .user = q,
                                .tensors = {names, q->junctions.count}, .dequantize = true};
    return tc_open_form(q->judge, &q->pool, quantized, &watch, false, &q->quantized);
}

/* ---- A graph that is quantized up to a junction ---------------------------------------------- */

static tc_status make_input(tc_graph *graph, tc_value *value) {
    tc_value *input = tc_value_create(graph, value->name);
    TC_TRY_MEMORY(input);
    const tercel_port port = {.name = value->name,
                              .type = TERCEL_FLOAT32,
                              .element_type = TERCEL_FLOAT32,
                              .producer = "",
                              .producer_name = ""};
    TC_TRY_MEMORY(input->declared = tc_pool_copy(graph->pool, &port, 1, sizeof port));
    TC_PUSH(graph->pool, &graph->inputs, input);
    tc_value_replace(value, input);
    return TERCEL_OK;
}

/* Only the junctions that later nodes read remain as inputs. */
static tc_status cut_float_graph(inquiry *q, tc_pool *pool, size_t count, tc_document *rest) {
    const tc_graph *whole = q->judge->reference->graph;
    *rest = *q->judge->reference;
    TC_TRY(tc_graph_copy_to(pool, whole->settings, whole, &rest->graph));
    tc_graph *graph = rest->graph;
    size_t made = 0;
    TC_FOR_NODES (node, graph) {
        if (made == count || !node->output_count ||
            node->outputs[0]->name != q->junctions.items[made].value->name)
            continue;
        TC_TRY(make_input(graph, node->outputs[0]));
        made++;
    }
    TC_TRY(tc_remove_dead_nodes(graph, NULL));
    tc_value **inputs = graph->inputs.items + whole->inputs.count;
    graph->inputs.count = whole->inputs.count;
    for (size_t i = 0; i < q->junctions.count; i++) {
        q->junctions.items[i].is_wanted = i < count && inputs[i]->use_count;
        if (q->junctions.items[i].is_wanted) graph->inputs.items[graph->inputs.count++] = inputs[i];
    }
    return TERCEL_OK;
}

static tc_status tally_mixed(inquiry *q, tc_pool *pool, size_t count, tc_changes *tally) {
    tc_document rest;
    tercel_context *context;
    TC_TRY(cut_float_graph(q, pool, count, &rest));
    TC_TRY(tc_open_form(q->judge, pool, &rest, NULL, true, &context));
    for (size_t sample = 0; sample < q->judge->samples->count; sample++) {
        tc_pool_rewind(&q->run_pool);
        TC_TRY(tc_run_sample(q->judge, pool, q->quantized, sample));
        for (const junction *j = q->junctions.items; j < q->junctions.items + count; j++)
            if (j->is_wanted) TC_TRY(tc_bind_input(pool, context, j->value->name, &j->seen));
        TC_TRY(tc_run_sample(q->judge, pool, context, sample));
        TC_TRY(tc_tally_run(q->judge, pool, context, sample, tally));
    }
    return TERCEL_OK;
}

/* With the first `count` junctions quantized. */
static tc_status measure_percent(inquiry *q, size_t count, double *percent) {
    tc_pool pool = {.allocator = q->pool.allocator};
    tc_changes tally = {0};
    const tc_status status = tally_mixed(q, &pool, count, &tally);
    tc_pool_free(&pool);
    *percent = 100 * sqrt(tc_mean_change(tally));
    return status;
}

/* ---- The search ------------------------------------------------------------------------------ */

/* If the harm comes after the last junction, no layer is named. */
static tc_status bisect(inquiry *q, const tc_document *quantized, tercel_harm_report *report) {
    TC_TRY(list_junctions(q, quantized->graph));
    if (q->junctions.count == 0) return TERCEL_OK;
    TC_TRY(watch_junctions(q, quantized));
    size_t harmless = 0, harmful = q->junctions.count + 1;
    for (size_t step = 0, steps = (size_t)ceil(log2((double)harmful)); harmful - harmless > 1;
         step++) {
        const size_t middle = (harmless + harmful) / 2;
        double percent;
        TC_TRY(tc_report_task(q->judge, "looking for the first harmful layer", step, steps));
        TC_TRY(measure_percent(q, middle, &percent));
        if (percent > report->change->allowed)
            harmful = middle, report->after = percent;
        else
            harmless = middle, report->before = percent;
    }
    if (harmful > q->junctions.count) return TERCEL_OK;
    const junction *first = &q->junctions.items[harmful - 1];
    report->layer = tc_node_label(first->layer);
    report->op = first->layer->op_type;
    report->tensor = first->value->name;
    return TERCEL_OK;
}

static tc_status check_outputs(const tc_node *ours, const tc_node *theirs) {
    TC_REQUIRE_ARGUMENT(ours->input_count == theirs->input_count,
                        "the float model has %zu outputs, and the quantized one %zu",
                        ours->input_count, theirs->input_count);
    return TERCEL_OK;
}

tc_status tc_find_harm(const tc_judging *judge, const tc_document *quantized,
                       tercel_harm_report *report) {
    double square;
    TC_TRY(check_outputs(judge->reference->graph->sink, quantized->graph->sink));
    TC_TRY_IN(tc_measure_change(judge, quantized, judge->samples->count, &square),
              "the quantized model");
    const tercel_change change = tc_describe_change(judge, square);
    TC_TRY_MEMORY(report->change = tc_pool_copy(judge->pool, &change, 1, sizeof change));
    if (change.percent <= change.allowed) return TERCEL_OK;
    inquiry q = {.judge = judge};
    q.pool.allocator = q.run_pool.allocator = judge->pool->allocator;
    const tc_status status = bisect(&q, quantized, report);
    tc_pool_free(&q.pool);
    tc_pool_free(&q.run_pool);
    return status;
}
