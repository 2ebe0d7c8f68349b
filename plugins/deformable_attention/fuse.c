/* A plan pass. Offers a weighted sum of GridSamples as one TC_PRIM_DeformableAttention, with the
 * softmax over the weights, the arithmetic of the locations and all movement on both sides.
 *
 * The match goes backwards from the sum, and holds the samples as [batch, heads, queries, channels,
 * points]. So it does not matter in which order a file keeps those, or how it joins the maps. */
#include "engine/passes/fusions/heads.h"
#include "engine/passes/match.h"
#include "engine/passes/needs.h"
#include "engine/passes/offer.h"
#include "engine/passes/passes.h"
#include "engine/passes/terms.h"
#include "plugins/deformable_attention/deformable_attention.h"

/* A grid has x and y in place of the channels. A map has its rows, its columns and its channels in
 * place of the last three. */
enum { QUERY = TC_AXIS_TOKEN, CHANNEL = TC_AXIS_ELEMENT, POINT };
enum { ROW = QUERY, COLUMN, MAP_CHANNEL };

typedef struct match {
    tc_deformable_params params;
    tc_value *inputs[TC_DEFORMABLE_INPUTS];
    tc_strided grids[TC_MOST_MAPS], output;
    int copies;
} match;

/* ---- From the sum to the GridSamples --------------------------------------------------------- */

/* To the input of a Concat that holds all of `s`. */
static bool enter_concat(tc_strided *s) {
    const tc_node *concat = tc_made_by(s->value, TC_ONNX_Concat);
    if (!concat) return false;
    const int axis = tc_concat_axis(concat);
    int64_t strides[TC_MAX_RANK] = {0};
    strides[axis] = 1;
    tc_strided along = *s;
    if (!tc_strided_move(&along, s->value, 0, strides)) return false;
    int64_t last = along.offset, start = 0;
    for (int k = 0; k < s->shape.rank; k++) last += (s->shape.dims[k] - 1) * along.strides[k];
    tc_value *const *part = concat->inputs;
    while (start + (*part)->tensor.shape.dims[axis] <= last)
        start += (*part++)->tensor.shape.dims[axis];
    tc_shape_strides(&(*part)->tensor.shape, strides);
    return along.offset >= start && tc_strided_move(s, *part, -start * strides[axis], strides);
}

/* Samples that anything else reads would have to be computed all the same. */
static bool reach_grid_sample(tc_strided *s) {
    while (s->value->use_count == 1) {
        if (tc_made_by(s->value, TC_PRIM_GridSample)) return true;
        if (!tc_strided_step_back(s) && !enter_concat(s)) break;
    }
    return false;
}

/* From the sum's result to one factor of so many of its points. */
static bool enter_sum(tc_strided *s, tc_value *factor, int64_t first_point, int64_t points) {
    const tc_node *sum = s->value->producer;
    const tc_shape *shape = &sum->inputs[0]->tensor.shape;
    const int64_t stride =
        tc_shape_span(shape, ((const tc_reduce_params *)sum->params)->end, shape->rank);
    int64_t strides[TC_MAX_RANK] = {0};
    tc_shape_strides(shape, strides);
    if (!tc_strided_move(s, sum->inputs[0], first_point * stride, strides)) return false;
    tc_strided_set_axis(s, s->shape.rank++, points, stride);
    return tc_strided_enter(s, factor);
}

/* ---- The maps -------------------------------------------------------------------------------- */

static bool have_same_heads(const tc_head_layout *a, const tc_head_layout *b) {
    return a->batch == b->batch && a->head == b->head;
}

/* All maps must lie in one tensor. */
static bool find_pixels(match *m, tc_strided s, tc_feature_map *map) {
    tc_value *image = s.value->producer->inputs[0];
    const int64_t *dims = image->tensor.shape.dims;
    if (!tc_strided_move(&s, image, 0, (const int64_t[]){dims[1] * dims[2] * dims[3], 0, 0, 1}) ||
        s.strides[QUERY] || s.strides[POINT] || s.strides[CHANNEL] != 1)
        return false;
    tc_strided_set_axis(&s, MAP_CHANNEL, m->params.channels, 1);
    tc_strided_set_axis(&s, ROW, dims[1], dims[2] * dims[3]);
    tc_strided_set_axis(&s, COLUMN, dims[2], dims[3]);
    tc_strided earliest = {0};
    do {
        const int64_t lanes = 16 / (int64_t)tc_type_size(s.value->tensor.type);
        if (tc_strided_has_vectors(&s, lanes)) earliest = s;
    } while (tc_strided_step_back(&s));
    const tc_head_layout layout = tc_head_layout_of(&earliest);
    if (m->inputs[TC_IN_MAPS] &&
        (m->inputs[TC_IN_MAPS] != earliest.value || !have_same_heads(&m->params.pixels, &layout)))
        return false;
    m->inputs[TC_IN_MAPS] = earliest.value;
    m->params.pixels = (tc_head_layout){.batch = layout.batch, .head = layout.head};
    m->copies += earliest.copies;
    map->height = (int32_t)dims[1];
    map->width = (int32_t)dims[2];
    map->offset = layout.offset;
    map->row_stride = (int32_t)earliest.strides[ROW];
    map->column_stride = (int32_t)earliest.strides[COLUMN];
    return earliest.value != NULL;
}

static bool find_grid(tc_strided s, tc_strided *grid) {
    tc_value *points = s.value->producer->inputs[1];
    int64_t strides[TC_MAX_RANK] = {0};
    tc_shape_strides(&points->tensor.shape, strides);
    strides[3] = 0;
    if (!tc_strided_move(&s, points, 0, strides) || s.strides[CHANNEL]) return false;
    tc_strided_set_axis(&s, CHANNEL, 2, 1);
    tc_strided_trace_back(&s);
    *grid = s;
    return true;
}

static bool add_map(match *m, const tc_strided *samples, int64_t first_point) {
    tc_deformable_params *p = &m->params;
    const tc_grid_sample_params *sampling = samples->value->producer->params;
    if (p->map_count == 0) p->sampling = *sampling;
    if (p->map_count == TC_MOST_MAPS || sampling->taps != 2 || sampling->in_pixels ||
        sampling->padding != p->sampling.padding ||
        sampling->align_corners != p->sampling.align_corners)
        return false;
    const int index = p->map_count++;
    p->maps[index].first_point = (int32_t)first_point;
    return find_pixels(m, *samples, &p->maps[index]) && find_grid(*samples, &m->grids[index]);
}

/* Each map has the longest run of points that come from one GridSample. */
static bool find_maps(match *m, tc_value *samples) {
    for (int64_t first = 0, count; first < m->params.points; first += count) {
        tc_strided s;
        for (count = m->params.points - first; count > 0; count--) {
            s = m->output;
            if (enter_sum(&s, samples, first, count) && reach_grid_sample(&s)) break;
        }
        if (count == 0 || !add_map(m, &s, first)) return false;
    }
    return true;
}

/* ---- Locations and weights ------------------------------------------------------------------- */

/* The maps' parts of a term must lie in one tensor, and differ only in their points. */
static bool place_term(match *m, int index, const tc_strided *parts) {
    const tc_head_layout first = tc_head_layout_of(&parts[0]);
    for (int i = 0; i < m->params.map_count; i++) {
        const tc_head_layout own = tc_head_layout_of(&parts[i]);
        if (parts[i].value != parts[0].value || !have_same_heads(&own, &first) ||
            own.token != first.token || own.element != first.element)
            return false;
        m->params.maps[i].terms[index].offset = own.offset;
        m->params.maps[i].terms[index].point_stride = (int32_t)parts[i].strides[POINT];
    }
    m->params.terms[index].layout = first;
    m->params.terms[index].layout.offset = 0;
    m->inputs[TC_IN_LOCATION_TERMS + index] = parts[0].value;
    return true;
}

static bool add_term(match *m, const tc_term *term) {
    const int index = m->params.term_count++;
    m->params.terms[index].code = term->code;
    if (index > 0 && tc_match_scalar(term->value, &m->params.terms[index].number)) return true;
    tc_strided parts[TC_MOST_MAPS] = {0};
    for (int i = 0; i < m->params.map_count; i++) {
        parts[i] = m->grids[i];
        if (!tc_strided_enter(&parts[i], term->value)) return false;
        tc_strided_trace_back(&parts[i]);
    }
    return place_term(m, index, parts);
}

static bool take_arithmetic(match *m) {
    const tc_value *locations = m->grids[0].value;
    tc_terms terms;
    if (locations->tensor.type != TERCEL_FLOAT32 || !tc_match_terms(locations, &terms) ||
        terms.count > TC_MOST_LOCATION_TERMS)
        return false;
    match with = *m;
    with.params.term_count = 0;
    for (int i = 0; i < terms.count; i++)
        if (!add_term(&with, &terms.items[i])) return false;
    *m = with;
    return true;
}

/* Arithmetic that the kernel cannot do stays a step, whose result is the only term. */
static bool find_locations(match *m) {
    m->params.term_count = 1;
    if (!place_term(m, 0, m->grids)) return false;
    m->copies += m->grids[0].copies + take_arithmetic(m);
    return true;
}

static bool find_weights(match *m, tc_value *weights) {
    tc_strided s = m->output;
    if (!enter_sum(&s, weights, 0, m->params.points) || s.strides[CHANNEL]) return false;
    tc_strided_trace_back(&s);
    m->params.has_softmax = tc_strided_enter_softmax(&s, POINT);
    tc_strided_trace_back(&s);
    m->params.weights = tc_head_layout_of(&s);
    m->params.weights.element = (int32_t)s.strides[POINT];
    m->inputs[TC_IN_POINT_WEIGHTS] = s.value;
    m->copies += s.copies;
    return true;
}

/* ---- The whole ------------------------------------------------------------------------------- */

/* What is known before the batch is split into images and heads. */
typedef struct outline {
    tc_value *sums, *samples, *weights;
    int64_t all_heads, queries, channels, points;
} outline;

static bool find_outline(const tc_node *sum, tc_value *samples, tc_value *weights, outline *o) {
    tc_value *sums = sum->outputs[0];
    tc_strided first = tc_strided_whole(sums, (tc_shape){0});
    if (!enter_sum(&first, samples, 0, 1) || !reach_grid_sample(&first)) return false;
    const int64_t *dims = first.value->tensor.shape.dims, count = tc_count(&sums->tensor);
    *o = (outline){.sums = sums,
                   .samples = samples,
                   .weights = weights,
                   .all_heads = dims[0],
                   .queries = count / (dims[0] * dims[3]),
                   .channels = dims[3],
                   .points = tc_count(&sum->inputs[0]->tensor) / count};
    return o->all_heads * o->queries * o->channels == count && o->points <= TC_MOST_POINTS;
}

static bool match_heads(const outline *o, int64_t heads, bool channels_first, match *m) {
    const int64_t batch = o->all_heads / heads;
    *m = (match){.params = {.batch = (int32_t)batch,
                            .heads = (int32_t)heads,
                            .queries = (int32_t)o->queries,
                            .channels = (int32_t)o->channels,
                            .points = (int32_t)o->points},
                 .output =
                     tc_strided_whole(o->sums, TC_SHAPE(batch, heads, o->queries, o->channels))};
    if (channels_first) {
        tc_strided_set_axis(&m->output, QUERY, o->queries, 1);
        tc_strided_set_axis(&m->output, CHANNEL, o->channels, o->queries);
    }
    if (!find_maps(m, o->samples) || !find_locations(m) || !find_weights(m, o->weights))
        return false;
    tc_strided_trace_forward(&m->output);
    m->copies += m->output.copies;
    m->params.output = tc_head_layout_of(&m->output);
    m->params.output_type = m->output.value->tensor.type;
    m->params.output_shape = m->output.value->tensor.shape;
    for (int i = 0; i < TC_DEFORMABLE_INPUTS; i++)
        if (m->inputs[i] && !tc_is_addressable(m->inputs[i])) return false;
    return true;
}

static bool match_sum(const tc_node *sum, match *best) {
    tc_operation product;
    outline o;
    if (((const tc_reduce_params *)sum->params)->kind != TC_REDUCE_SUM ||
        sum->inputs[0]->use_count != 1 || tc_count(&sum->inputs[0]->tensor) == 0 ||
        !tc_is_addressable(sum->outputs[0]) ||
        !tc_match_opcode(sum->inputs[0], TC_MULTIPLY, &product) ||
        !(find_outline(sum, product.a, product.b, &o) ||
          find_outline(sum, product.b, product.a, &o)))
        return false;
    bool found = false;
    for (int64_t heads = INT64_MAX; (heads = tc_fewer_heads(o.all_heads, heads));) {
        match m;
        if (!match_heads(&o, heads, false, &m) && !match_heads(&o, heads, true, &m)) continue;
        if (!found || m.copies > best->copies) *best = m;
        found = true;
    }
    return found;
}

/* The CPU's kernel has only float32, and only the padding that detectors use. */
static bool suits_cpu(const tc_node *sum, const match *m) {
    for (int i = 0; i < TC_DEFORMABLE_INPUTS; i++)
        if (m->inputs[i] && m->inputs[i]->tensor.type != TERCEL_FLOAT32) return false;
    return m->params.output_type == TERCEL_FLOAT32 && m->params.sampling.padding == TC_GRID_ZEROS &&
           !(sum->needs & (TC_NEED_EXACT | TC_NEED_SUBNORMALS));
}

TC_PASS(tc_fuse_deformable_attention, graph, traits) {
    if (!traits->referee && !traits->fuses_attention) return TERCEL_OK;
    TC_FOR_NODES (node, graph) {
        match m;
        if (!tc_node_is(node, TC_PRIM_Reduce) || !match_sum(node, &m)) continue;
        if (!traits->referee && !suits_cpu(node, &m)) continue;
        tc_offer offer = tc_begin_offer(graph, m.output.value->producer, traits);
        offer.b.name = tc_node_label(node);
        tc_value *fused = tc_emit(&offer.b, TC_PRIM_DeformableAttention, &m.params, m.inputs,
                                  TC_DEFORMABLE_INPUTS);
        TC_TRY(tc_submit_offer(&offer, &m.output.value, &fused, 1));
    }
    return TERCEL_OK;
}
