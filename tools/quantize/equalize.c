/* One scale serves all of a tensor's channels, so a narrow one gets few levels. Between two
 * convolutions with at most a ReLU in between, the first can multiply a channel by a gain and the
 * second divide by it. That moves the unevenness into the weights. A depthwise layer has a scale
 * for each channel anyway, and takes all of it. A dense one takes half, by the geometric mean. */
#include "engine/graph/onnx_shorthand.h"
#include "tools/quantize/quantize.h"

#include <math.h>

/* A channel that calibration found narrow may only have been quiet. */
enum { MOST_GAIN = 16 };
/* An equalized tensor cannot be clipped, so the noise must fall by this factor from that of the
 * clipped one. */
enum { LEAST_IMPROVEMENT = 2 };

enum { X, W, BIAS };

typedef struct link {
    tc_quantization *q;
    tc_node *producer;
    tc_quantized_tensor *tensor;
    double *importance; /* of each channel: the mean square of the weights that read it */
    double *gains;
    bool is_depthwise; /* every reader */
} link;

static bool is_convolution(const tc_quantization *q, const tc_node *node) {
    return tc_layer_of(q, node) && tc_node_is(node, TC_ONNX_Conv);
}

static tc_node *find_producer(const tc_quantization *q, const tc_value *value) {
    tc_node *node = value->producer;
    if (tc_node_is(node, TC_ONNX_Relu))
        node = node->inputs[X]->use_count == 1 ? node->inputs[X]->producer : NULL;
    if (!is_convolution(q, node)) return NULL;
    const tc_value *bias = tc_node_input(node, BIAS);
    return !bias || tc_is_float_constant(bias) ? node : NULL;
}

static bool is_read_by_convolutions(const tc_quantization *q, const tc_value *value) {
    TC_FOR_USES (use, value)
        if (use->node == q->edit.document.graph->sink || use->index != X ||
            !is_convolution(q, use->node))
            return false;
    return true;
}

/* The channel of the input that weight `i` reads. */
static int64_t channel_read(const tc_shape *w, int64_t channels, int64_t i) {
    const int64_t taps = tc_shape_span(w, 2, w->rank), output = i / taps / w->dims[1];
    return output / (w->dims[0] * w->dims[1] / channels) * w->dims[1] + i / taps % w->dims[1];
}

static void weigh_channels(link *l) {
    l->is_depthwise = true;
    TC_FOR_USES (use, l->tensor->value) {
        const tc_tensor *w = &use->node->inputs[W]->tensor;
        l->is_depthwise &= w->shape.dims[1] == 1;
        for (int64_t i = 0, count = tc_count(w); i < count; i++)
            l->importance[channel_read(&w->shape, l->tensor->channel_count, i)] +=
                pow(tc_real_at(w, i), 2);
    }
}

static double magnitude(const tc_channel *c) {
    return fmaxf(-c->least, c->most);
}

/* The gains are at least 1, and leave the widest channel nearly as it is. */
static void choose_gains(link *l) {
    const tc_quantized_tensor *t = l->tensor;
    double widest = 0, most = 0;
    for (int64_t c = 0; c < t->channel_count; c++) {
        const double size = magnitude(&t->channels[c]);
        l->gains[c] = l->is_depthwise ? 1 / size : sqrt(sqrt(l->importance[c]) / size);
        widest = fmax(widest, size);
        if (size > 0) most = fmax(most, size * l->gains[c]);
    }
    for (int64_t c = 0; c < t->channel_count; c++)
        l->gains[c] =
            isfinite(l->gains[c]) ? fmin(fmax(l->gains[c] * widest / most, 1), MOST_GAIN) : 1;
}

static bool is_worth_it(const link *l) {
    const tc_quantized_tensor *t = l->tensor;
    double before = 0, after = 0;
    tc_range evened = {0};
    for (int64_t c = 0; c < t->channel_count; c++) {
        const double least = t->channels[c].least, most = t->channels[c].most, gain = l->gains[c];
        before += l->importance[c];
        after += l->importance[c] / (gain * gain);
        evened = (tc_range){.low = fmin(evened.low, least * gain),
                            .high = fmax(evened.high, most * gain)};
    }
    return before * pow(tc_width(t->range), 2) >
           LEAST_IMPROVEMENT * after * pow(tc_width(evened), 2);
}

/* The constant may be another node's too, and is the caller's. */
static tc_status own_input(const link *l, tc_node *node, size_t input, tc_tensor *copy) {
    const tc_value *old = node->inputs[input];
    tc_builder b = {.graph = l->q->edit.document.graph};
    tc_value *own = tc_emit_constant(&b, TERCEL_FLOAT32, old->tensor.shape, old->tensor.data);
    TC_TRY(b.status);
    TC_TRY(tc_take_comments(b.graph->pool, own, old));
    tc_node_set_input(node, input, own);
    *copy = own->tensor;
    return TERCEL_OK;
}

static tc_status apply_gains(const link *l) {
    const int64_t channels = l->tensor->channel_count;
    tc_tensor w;
    for (size_t input = W; tc_node_input(l->producer, input); input++) {
        TC_TRY(own_input(l, l->producer, input, &w));
        for (int64_t i = 0, count = tc_count(&w); i < count; i++)
            ((float *)w.data)[i] *= (float)l->gains[i / (count / channels)];
    }
    TC_FOR_USES (use, l->tensor->value) {
        TC_TRY(own_input(l, use->node, W, &w));
        for (int64_t i = 0, count = tc_count(&w); i < count; i++)
            ((float *)w.data)[i] /= (float)l->gains[channel_read(&w.shape, channels, i)];
    }
    return TERCEL_OK;
}

/* The tensors hold other numbers now, so they give up their names. */
static void update_notes(const link *l) {
    tc_quantized_tensor *t = l->tensor;
    for (int64_t c = 0; c < t->channel_count; c++) {
        const tc_channel old = t->channels[c];
        const double gain = l->gains[c];
        t->channels[c] = (tc_channel){.least = (float)(old.least * gain),
                                      .most = (float)(old.most * gain),
                                      .sum = old.sum * gain,
                                      .squares = old.squares * gain * gain,
                                      .gain = gain};
    }
    t->is_equalized = true;
    l->producer->name = tc_node_label(l->producer);
    l->producer->outputs[0]->name = t->value->name = "";
}

tc_status tc_equalize(tc_quantization *q) {
    for (size_t i = 0; i < q->tensors.count; i++) {
        link l = {.q = q, .tensor = q->tensors.items[i]};
        l.producer = find_producer(q, l.tensor->value);
        if (!l.producer || !is_read_by_convolutions(q, l.tensor->value)) continue;
        TC_NEW(l.importance, &q->edit.scratch, (size_t)l.tensor->channel_count);
        TC_NEW(l.gains, &q->edit.scratch, (size_t)l.tensor->channel_count);
        weigh_channels(&l);
        choose_gains(&l);
        if (!is_worth_it(&l)) continue;
        TC_TRY(apply_gains(&l));
        update_notes(&l);
    }
    return TERCEL_OK;
}
