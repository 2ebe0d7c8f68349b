/* Moves data between Triton's requests and one batch. */
#include "serving/triton/instance.h"
#include "serving/triton/translate.h"

#include <inttypes.h>
#include <string.h>

typedef struct given {
    triton_input *input;
    const int64_t *shape;
    uint32_t rank, pieces;
    uint64_t bytes;
} given;

static bool fills_its_shape(const given *g, tercel_type type) {
    uint64_t bytes = tercel_type_size(type);
    for (uint32_t axis = 0; axis < g->rank; axis++)
        if (g->shape[axis] < 0 || __builtin_mul_overflow(bytes, g->shape[axis], &bytes))
            return false;
    return bytes == g->bytes;
}

static triton_error find_input(const tc_instance *instance, triton_request *request,
                               const tercel_port *port, given *g) {
    TC_PASS(TRITONBACKEND_RequestInput(request, port->name, &g->input));
    TC_PASS(TRITONBACKEND_InputProperties(g->input, NULL, NULL, &g->shape, &g->rank, &g->bytes,
                                          &g->pieces));
    TC_DEMAND(g->rank <= TERCEL_MAX_RANK && g->rank >= instance->batches, TRITON_BAD_ARGUMENT,
              "input '%s' cannot have rank %u", port->name, g->rank);
    TC_DEMAND(fills_its_shape(g, port->type), TRITON_BAD_ARGUMENT,
              "the %" PRIu64 " bytes of input '%s' do not match its shape", g->bytes, port->name);
    const bool is_scalar = !instance->batches && port->has_shape && port->rank == 0;
    if (is_scalar && g->rank == 1 && g->shape[0] == 1) g->rank = 0;
    return NULL;
}

triton_error tc_count_rows(const tc_instance *instance, triton_request *request, int64_t *rows) {
    const tercel_port *port = tercel_model_input(instance->model, 0);
    *rows = 1;
    if (!instance->batches || !port) return NULL;
    given g;
    TC_PASS(find_input(instance, request, port, &g));
    *rows = g.shape[0];
    return NULL;
}

static tc_place place_of(const void *data, int memory, int64_t gpu) {
    return (tc_place){(void *)data, memory == TRITON_GPU_MEMORY ? (int)gpu : TC_ON_HOST};
}

static bool is_within_reach(const tc_instance *instance, tc_place place) {
    return place.gpu == TC_ON_HOST || place.gpu == instance->gpu;
}

/* An ensemble's earlier step may have left its output on any GPU. */
static triton_error copy(const tc_instance *instance, tc_place target, tc_place source,
                         size_t bytes) {
    if (!is_within_reach(instance, target) || !is_within_reach(instance, source))
        return tc_triton_status(tc_gpus_copy(instance->gpus, target, source, bytes));
    return tc_triton_status(tercel_context_copy(instance->context, target.data,
                                                tc_memory_of(target), source.data,
                                                tc_memory_of(source), bytes));
}

static triton_error find_piece(const given *g, uint32_t piece, tc_place *place, uint64_t *bytes) {
    const void *data;
    int memory = TRITON_HOST_MEMORY;
    int64_t gpu = 0;
    TC_PASS(TRITONBACKEND_InputBuffer(g->input, piece, &data, bytes, &memory, &gpu));
    *place = place_of(data, memory, gpu);
    return NULL;
}

/* Moves `to` past the input. */
static triton_error append(const tc_instance *instance, tc_place *to, const given *g) {
    uint64_t left = g->bytes, bytes;
    for (uint32_t piece = 0; piece < g->pieces; piece++, left -= bytes) {
        tc_place from;
        TC_PASS(find_piece(g, piece, &from, &bytes));
        TC_DEMAND(bytes <= left, TRITON_INTERNAL, "an input is larger than was announced");
        TC_PASS(copy(instance, *to, from, bytes));
        to->data = (char *)to->data + bytes;
    }
    TC_DEMAND(left == 0, TRITON_INTERNAL, "an input is smaller than was announced");
    return NULL;
}

/* On the host it is pinned, from where a GPU reads it directly. */
static triton_error make_room(const tc_instance *instance, tc_gathered *room, int gpu,
                              size_t bytes) {
    if (room->buffer && room->gpu == gpu && room->capacity >= bytes) return NULL;
    tercel_buffer_free(room->buffer);
    *room = (tc_gathered){NULL, bytes, gpu};
    return tc_triton_status((gpu == TC_ON_HOST
                                 ? tercel_buffer_create_pinned
                                 : tercel_buffer_create)(instance->model, bytes, &room->buffer));
}

/* Makes `tensor`, whose shape is `shape`, longer by the request's rows. */
static triton_error extend(tercel_tensor *tensor, int64_t *shape, const given *g, bool first) {
    if (first) {
        tensor->rank = g->rank;
        for (uint32_t axis = 0; axis < g->rank; axis++) shape[axis] = g->shape[axis];
        return NULL;
    }
    TC_DEMAND(g->rank == tensor->rank &&
                  memcmp(shape + 1, g->shape + 1, (g->rank - 1) * sizeof *shape) == 0,
              TRITON_BAD_ARGUMENT, "the requests of a batch differ in shape");
    shape[0] += g->shape[0];
    return NULL;
}

/* Finds where the input lies, if the model can read it there. Otherwise it joins the pieces, on the
 * GPU if the first comes from one. */
static triton_error join(tc_instance *instance, size_t index, triton_request **requests,
                         size_t count, size_t bytes, tc_place *joined) {
    const tercel_port *port = tercel_model_input(instance->model, index);
    given g;
    uint64_t first_bytes = 0;
    TC_PASS(find_input(instance, requests[0], port, &g));
    if (g.pieces > 0) TC_PASS(find_piece(&g, 0, joined, &first_bytes));
    if (first_bytes == bytes && is_within_reach(instance, *joined) &&
        (uintptr_t)joined->data % tercel_type_size(port->type) == 0)
        return NULL;
    tc_gathered *room = &instance->inputs[index];
    TC_PASS(
        make_room(instance, room, joined->gpu == TC_ON_HOST ? TC_ON_HOST : instance->gpu, bytes));
    tc_place end = *joined = (tc_place){tercel_buffer_data(room->buffer), room->gpu};
    for (size_t i = 0; i < count; i++) {
        TC_PASS(find_input(instance, requests[i], port, &g));
        TC_PASS(append(instance, &end, &g));
    }
    return NULL;
}

static triton_error gather(tc_instance *instance, size_t index, triton_request **requests,
                           size_t count) {
    const tercel_port *port = tercel_model_input(instance->model, index);
    int64_t shape[TERCEL_MAX_RANK] = {0};
    tercel_tensor tensor = {TERCEL_INIT(tercel_tensor), .type = port->type, .shape = shape};
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        given g;
        TC_PASS(find_input(instance, requests[i], port, &g));
        TC_PASS(extend(&tensor, shape, &g, i == 0));
        bytes += g.bytes;
    }
    tc_place joined = {NULL, TC_ON_HOST};
    if (bytes) TC_PASS(join(instance, index, requests, count, bytes, &joined));
    tensor.data = joined.data;
    tensor.memory = tc_memory_of(joined);
    return tc_triton_status(tercel_context_set_input(instance->context, port->name, &tensor));
}

triton_error tc_gather_inputs(tc_instance *instance, triton_request **requests, size_t count) {
    for (size_t i = 0; i < tercel_model_input_count(instance->model); i++)
        TC_PASS(gather(instance, i, requests, count));
    return NULL;
}

static const tercel_tensor *find_output(const tc_instance *instance, const char *name) {
    for (size_t i = 0; i < tercel_model_output_count(instance->model); i++)
        if (strcmp(tercel_model_output(instance->model, i)->name, name) == 0)
            return tercel_context_output(instance->context, i);
    return NULL;
}

static triton_error scatter(const tc_instance *instance, const char *name, tc_rows rows,
                            triton_response *response) {
    const tercel_tensor *whole = find_output(instance, name);
    const char *type = whole ? tc_triton_type_name(whole->type) : NULL;
    TC_DEMAND(type, TRITON_UNSUPPORTED, "output '%s' is not a numeric or bool tensor", name);
    int64_t shape[TERCEL_MAX_RANK] = {1}; /* Triton has no scalars */
    for (size_t axis = 0; axis < whole->rank; axis++) shape[axis] = whole->shape[axis];
    if (instance->batches) {
        TC_DEMAND(whole->rank > 0 && shape[0] == rows.total, TRITON_INTERNAL,
                  "axis 0 of output '%s' is not the batch, so max_batch_size must be 0", name);
        shape[0] = rows.count;
    }
    const size_t row_bytes =
        tercel_tensor_count(whole) * tercel_type_size(whole->type) / rows.total;
    triton_output *output;
    TC_PASS(TRITONBACKEND_ResponseOutput(response, &output, name,
                                         TRITONSERVER_StringToDataType(type), shape,
                                         whole->rank ? whole->rank : 1));
    void *data;
    int memory = TRITON_HOST_MEMORY;
    int64_t gpu = 0;
    TC_PASS(TRITONBACKEND_OutputBuffer(output, &data, row_bytes * rows.count, &memory, &gpu));
    if (row_bytes == 0) return NULL;
    const tc_place own = {(char *)whole->data + row_bytes * rows.first, TC_ON_HOST};
    return copy(instance, place_of(data, memory, gpu), own, row_bytes * rows.count);
}

triton_error tc_scatter_outputs(const tc_instance *instance, triton_request *request, tc_rows rows,
                                triton_response *response) {
    uint32_t count;
    TC_PASS(TRITONBACKEND_RequestOutputCount(request, &count));
    for (uint32_t i = 0; i < count; i++) {
        const char *name;
        TC_PASS(TRITONBACKEND_RequestOutputName(request, i, &name));
        TC_PASS(scatter(instance, name, rows, response));
    }
    return NULL;
}
