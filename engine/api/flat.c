/* Strings and containers as one block of memory, in their public form. Such a block can be kept,
 * and recognised when it comes back, as a numeric tensor can. */
#include "engine/api/handles.h"

#include <string.h>

/* With no `start` it only measures. */
typedef struct block {
    char *start;
    size_t used;
} block;

/* Even an empty part lies inside the block. */
static void *take(block *b, size_t bytes, size_t alignment) {
    const size_t offset = (size_t)tc_round_up((int64_t)b->used, (int64_t)alignment);
    b->used = offset + TC_MAX(bytes, 1);
    return b->start ? b->start + offset : NULL;
}

static void *put(block *b, const void *data, size_t bytes) {
    void *copy = take(b, bytes, _Alignof(max_align_t));
    if (copy && bytes) memcpy(copy, data, bytes);
    return copy;
}

static const char *put_text(block *b, tercel_string text) {
    char *copy = take(b, text.size + 1, 1);
    if (!copy) return NULL;
    if (text.size) memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return copy;
}

static void *put_elements(block *b, const tc_tensor *tensor);

static const tercel_tensor *put_member(block *b, const tc_tensor *member) {
    tercel_tensor view = {TERCEL_INIT(tercel_tensor), .type = member->type,
                          .rank = (size_t)member->shape.rank};
    view.shape = put(b, member->shape.dims, view.rank * sizeof *view.shape);
    view.data = put_elements(b, member);
    return put(b, &view, sizeof view);
}

static void *put_elements(block *b, const tc_tensor *tensor) {
    void *elements = put(b, tensor->data, tc_bytes(tensor));
    const int64_t count = tc_holds_pointers(tensor) ? tc_count(tensor) : 0;
    for (int64_t i = 0; i < count; i++) {
        if (tensor->type == TERCEL_STRING) {
            const char *text = put_text(b, ((const tercel_string *)tensor->data)[i]);
            if (elements) ((tercel_string *)elements)[i].data = text;
        } else {
            const tercel_tensor *member = put_member(b, ((const tc_tensor **)tensor->data)[i]);
            if (elements) ((const tercel_tensor **)elements)[i] = member;
        }
    }
    return elements;
}

tc_status tc_flatten(tc_runner *runner, const tc_tensor *tensor, tc_lease *lease,
                     tc_buffer_use use) {
    block measured = {0};
    put_elements(&measured, tensor);
    TC_TRY(tc_lease_buffer(runner, lease, TC_HOST, measured.used, use));
    put_elements(&(block){.start = lease->buffer->data}, tensor);
    return TERCEL_OK;
}

size_t tc_room_before(const void *address, const void *start, size_t bytes) {
    if (tc_lies_in(address, start, bytes)) return 0;
    return (uintptr_t)start < (uintptr_t)address ? SIZE_MAX : (uintptr_t)start - (uintptr_t)address;
}

size_t tc_room_before_tensor(const void *address, const tc_tensor *tensor) {
    size_t room = tc_room_before(address, tensor->data, tc_bytes(tensor));
    const int64_t count = tc_holds_pointers(tensor) ? tc_count(tensor) : 0;
    for (int64_t i = 0; i < count; i++) {
        const tercel_string *texts = tensor->data;
        const tc_tensor *const *members = tensor->data;
        const size_t before = tensor->type == TERCEL_STRING
                                  ? tc_room_before(address, texts[i].data, texts[i].size)
                                  : tc_room_before_tensor(address, members[i]);
        room = TC_MIN(room, before);
    }
    return room;
}
