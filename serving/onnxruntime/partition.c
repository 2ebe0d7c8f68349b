/* A node is taken if Tercel can load it alone. Its phase counts how often a path to it has left
 * Tercel. No path between two nodes of one phase leaves that phase, so they can run as one. */
#include "serving/onnxruntime/partition.h"

#include "serving/onnxruntime/load.h"
#include "serving/onnxruntime/plugin_nodes.h"

#include <stdio.h>
#include <string.h>

typedef struct entry {
    const ort_node *node;
    tc_ports read;
    bool taken;
    bool is_constant; /* it depends on weights alone */
    size_t phase;
    size_t needed_in; /* the earliest phase of those that read it; 0 if one is not taken */
} entry;

typedef struct survey {
    tc_arena arena;
    const ort_graph *graph;
    const ort_logger *logger;
    entry *entries; /* in the order of execution */
    entry **by_id;
    size_t count, id_count;
} survey;

/* ---- What can be taken ----------------------------------------------------------------------- */

/* The two hold strings, containers and types of under a byte in different ways. */
static ort_status check_crossing(const ort_port *port) {
    const tercel_type type = tc_element_type(port);
    TC_DEMAND(type && type != TERCEL_STRING && type < TERCEL_UINT4, ORT_NOT_IMPLEMENTED,
              "'%s' is not a tensor of numbers that fill whole bytes", tc_name_of(port));
    return NULL;
}

static bool is_among(const ort_port *port, tc_ports ports) {
    for (size_t i = 0; i < ports.count; i++)
        if (strcmp(tc_name_of(ports.items[i]), tc_name_of(port)) == 0) return true;
    return false;
}

static ort_status find_ports(tc_arena *arena, tc_ports given, tc_ports *ports) {
    TC_TAKE(ports->items, arena, given.count);
    for (size_t i = 0; i < given.count; i++) {
        const ort_port *port = given.items[i];
        if (!port || tc_is_constant(port) || is_among(port, *ports)) continue;
        TC_PASS(check_crossing(port));
        ports->items[ports->count++] = port;
    }
    return NULL;
}

static ort_status check_outer_values(const ort_node *node) {
    enum { FIRST_THAT_PASSES_THEM = 27 };
    size_t count;
    TC_PASS(ort.Node_GetNumImplicitInputs(node, &count));
    TC_DEMAND(count == 0 || ort.release >= FIRST_THAT_PASSES_THEM, ORT_NOT_IMPLEMENTED,
              "before 1.27, ONNX Runtime does not pass on what a subgraph reads from outside");
    return NULL;
}

static ort_status try_alone(survey *s, entry *e) {
    static const tercel_options plain = {TERCEL_INIT(tercel_options), .device = "ref", .threads = 1,
                                         .map_external_data = true};
    const char *owner = NULL;
    TC_PASS(ort.Node_GetEpName(e->node, &owner));
    TC_DEMAND(!owner || !*owner, ORT_FAIL, "%s has it", owner);
    TC_PASS(check_outer_values(e->node));
    tc_part part = {s->graph, {&e->node, 1}};
    tc_ports outputs;
    TC_LIST(outputs, &s->arena, e->node, Node, Outputs);
    TC_PASS(find_ports(&s->arena, e->read, &part.inputs));
    TC_PASS(find_ports(&s->arena, outputs, &part.outputs));
    tercel_model *model = NULL;
    TC_PASS(tc_load_part(&part, &plain, &model));
    tercel_model_free(model);
    return NULL;
}

/* ONNX Runtime cannot run a plugin node either, and its error does not have the reason. */
static void explain(const survey *s, const ort_node *node, ort_status reason) {
    const char *name = "", *type = "";
    tc_ort_failed(ort.Node_GetName(node, &name));
    tc_ort_failed(ort.Node_GetOperatorType(node, &type));
    char text[2048];
    snprintf(text, sizeof text, "node '%s' (%s) is left to other providers: %s", name, type,
             ort.GetErrorMessage(reason));
    tc_ort_log((void *)s->logger, tc_is_plugin_node(type) ? TERCEL_LOG_WARNING : TERCEL_LOG_INFO,
               text);
}

/* ---- Phases ---------------------------------------------------------------------------------- */

static entry *producer_of(const survey *s, const ort_port *port) {
    const ort_node *node = NULL;
    size_t output, id;
    if (tc_ort_failed(ort.ValueInfo_GetValueProducer(port, &node, &output)) || !node ||
        tc_ort_failed(ort.Node_GetId(node, &id)))
        return NULL;
    return id < s->id_count ? s->by_id[id] : NULL;
}

static void place_earliest(const survey *s, entry *e) {
    e->is_constant = e->taken;
    for (size_t i = 0; i < e->read.count; i++) {
        const entry *producer = producer_of(s, e->read.items[i]);
        e->is_constant &= producer ? producer->is_constant : tc_is_constant(e->read.items[i]);
        const size_t after = producer ? producer->phase + (producer->taken && !e->taken) : 0;
        if (after > e->phase) e->phase = after;
    }
}

/* What is made of weights, as by DequantizeLinear, goes with its reader, to be folded there. */
static void join_readers(const survey *s, entry *e) {
    if (e->is_constant && e->needed_in != SIZE_MAX) e->phase = e->needed_in;
    const size_t needed_in = e->taken ? e->phase : 0;
    for (size_t i = 0; i < e->read.count; i++) {
        entry *producer = producer_of(s, e->read.items[i]);
        if (producer && needed_in < producer->needed_in) producer->needed_in = needed_in;
    }
}

static ort_status list_nodes(survey *s) {
    tc_nodes nodes;
    size_t *ids;
    TC_LIST(nodes, &s->arena, s->graph, Graph, Nodes);
    TC_TAKE(s->entries, &s->arena, s->count = nodes.count);
    TC_TAKE(ids, &s->arena, s->count);
    for (size_t i = 0; i < s->count; i++) {
        s->entries[i] = (entry){nodes.items[i], .needed_in = SIZE_MAX};
        TC_PASS(tc_values_read(&s->arena, nodes.items[i], &s->entries[i].read));
        TC_PASS(ort.Node_GetId(nodes.items[i], &ids[i]));
        if (ids[i] >= s->id_count) s->id_count = ids[i] + 1;
    }
    TC_TAKE(s->by_id, &s->arena, s->id_count);
    for (size_t i = 0; i < s->count; i++) s->by_id[ids[i]] = &s->entries[i];
    return NULL;
}

static ort_status claim_phases(survey *s, ort_claims *claims) {
    static const ort_fusion fusion = {ORT_VERSION, .drops_constants = true};
    const ort_node **group;
    TC_TAKE(group, &s->arena, s->count);
    for (size_t phase = 0, last = 0; phase <= last; phase++) {
        size_t members = 0;
        for (const entry *e = s->entries; e < s->entries + s->count; e++) {
            if (e->taken && e->phase == phase) group[members++] = e->node;
            if (e->phase > last) last = e->phase;
        }
        if (members)
            TC_PASS(ort.EpGraphSupportInfo_AddNodesToFuse(claims, group, members, &fusion));
    }
    return NULL;
}

static ort_status survey_and_claim(survey *s, ort_claims *claims) {
    TC_PASS(list_nodes(s));
    for (entry *e = s->entries; e < s->entries + s->count; e++) {
        const ort_status refusal = try_alone(s, e);
        if (refusal) explain(s, e->node, refusal);
        e->taken = !tc_ort_failed(refusal);
        place_earliest(s, e);
    }
    for (size_t i = s->count; i-- > 0;) join_readers(s, &s->entries[i]);
    return claim_phases(s, claims);
}

/* Subgraphs are offered first. They are left alone, so that their If or Loop can be taken whole. */
ort_status tc_claim_nodes(const ort_graph *graph, const ort_logger *logger, ort_claims *claims) {
    const ort_node *parent = NULL;
    TC_PASS(ort.Graph_GetParentNode(graph, &parent));
    if (parent) return NULL;
    survey s = {.graph = graph, .logger = logger};
    const ort_status status = survey_and_claim(&s, claims);
    tc_arena_free(&s.arena);
    return status;
}
