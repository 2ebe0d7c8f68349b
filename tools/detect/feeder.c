/* Binds frames to a pipeline's inputs.
 *
 * On a GPU, the tables that describe the frames keep their address, so the CUDA graph stays valid.
 * They are uploaded only when they change: a stream of like frames uploads nothing but pixels.
 * Frames have two places there, so that the next batch can arrive while this one is read.
 *
 * A GPU that shares the host's memory reads a pinned frame where it lies. Its two places are pinned
 * too, and the host packs other frames straight into them. */
#include "engine/api/handles.h"
#include "engine/base/meter.h"
#include "tools/detect/frames.h"
#include "tools/detect/pipeline.h"

enum { WAYS = TC_PIPELINE_INPUTS - TC_IN_OFFSETS, ALIGNMENT = 256, FEWEST_VIEWS = 8 };

typedef struct device_memory {
    tercel_buffer *buffer;
    size_t bytes;
} device_memory;

struct tc_feeder {
    tercel_context *context;
    tc_queue *queue; /* the GPU's, or NULL */
    bool bgr, shares_memory;
    /* Room for `capacity` views. The tables are the sources, and then each part of the way back. */
    tc_pool pool;
    size_t capacity;
    char *tables, *uploaded_tables;
    TC_LIST(tc_row_upload) uploads;
    device_memory device_tables, device_frames[2];
    int place;            /* of the frames of the last run */
    tc_frame_batch *next; /* during a run */
    bool are_tables_current;
};

tercel_status tc_feeder_create(tercel_context *context, const tc_picture_rule *rule,
                               tc_feeder **feeder) {
    const tercel_allocator *allocator = context->model->settings->allocator;
    *feeder = tc_allocate(allocator, sizeof **feeder);
    if (!*feeder) return tc_public_status(TERCEL_ERROR_MEMORY);
    **feeder = (tc_feeder){.context = context,
                           .queue = context->runner.queues[TC_DEVICE],
                           .shares_memory = context->model->devices.main->traits.shares_memory,
                           .bgr = rule->bgr && rule->channels == 3,
                           .pool = {.allocator = allocator}};
    return TERCEL_OK;
}

void tc_feeder_free(tc_feeder *feeder) {
    if (!feeder) return;
    tercel_buffer_free(feeder->device_tables.buffer);
    tercel_buffer_free(feeder->device_frames[0].buffer);
    tercel_buffer_free(feeder->device_frames[1].buffer);
    tc_pool_free(&feeder->pool);
    tc_release(feeder->context->model->settings->allocator, feeder);
}

static size_t aligned(size_t bytes) {
    return (size_t)tc_round_up((int64_t)bytes, ALIGNMENT);
}

/* With WAYS, the size of all the tables. */
static size_t way_offset(const tc_feeder *f, size_t way) {
    return aligned(f->capacity * sizeof(tc_pixel_source)) +
           way * aligned(f->capacity * 4 * sizeof(float));
}

static tc_status reserve_device(const tc_feeder *f, device_memory *memory, size_t bytes) {
    if (bytes <= memory->bytes) return TERCEL_OK;
    tercel_buffer_free(memory->buffer);
    *memory = (device_memory){0};
    const bool is_pinned = f->shares_memory && memory != &f->device_tables;
    TC_TRY((is_pinned ? tercel_buffer_create_pinned
                      : tercel_buffer_create)(f->context->model, bytes, &memory->buffer));
    memory->bytes = bytes;
    return TERCEL_OK;
}

static tc_status allocate_tables(tc_feeder *f) {
    TC_NEW(f->tables, &f->pool, way_offset(f, WAYS));
    TC_NEW(f->uploaded_tables, &f->pool, way_offset(f, WAYS));
    return f->queue ? reserve_device(f, &f->device_tables, way_offset(f, WAYS)) : TERCEL_OK;
}

static tc_status reserve_views(tc_feeder *f, size_t count) {
    if (f->capacity && count <= f->capacity) return TERCEL_OK;
    tc_pool_rewind(&f->pool);
    memset(&f->uploads, 0, sizeof f->uploads);
    f->are_tables_current = false;
    f->capacity = TC_MAX(count, FEWEST_VIEWS);
    const tc_status status = allocate_tables(f);
    if (status != TERCEL_OK) f->capacity = 0;
    return status;
}

static size_t chroma_rows(const tercel_frame *frame) {
    return frame->chroma ? (frame->height + 1) / 2 : 0;
}

static bool reaches_plane(const tc_feeder *f, const tercel_frame *frame, const void *plane,
                          size_t rows) {
    tc_device *device = f->queue->device;
    return rows == 0 ||
           device->backend->reaches(device, plane, (rows - 1) * frame->pitch + tc_row_bytes(frame));
}

static bool needs_upload(const tc_feeder *f, const tercel_frame *frame) {
    if (!f->queue || !frame || frame->memory != TERCEL_HOST) return false;
    return !f->shares_memory || !reaches_plane(f, frame, frame->data, frame->height) ||
           !reaches_plane(f, frame, frame->chroma, chroma_rows(frame));
}

static size_t packed_bytes(const tercel_frame *frame) {
    return aligned(tc_row_bytes(frame) * (frame->height + chroma_rows(frame)));
}

/* The frame as it lies once it is uploaded to `*room`, which then moves past it. */
static tercel_frame packed_at(char **room, const tercel_frame *frame) {
    tercel_frame packed = *frame;
    packed.data = *room;
    packed.pitch = tc_row_bytes(frame);
    packed.chroma = frame->chroma ? *room + packed.pitch * frame->height : NULL;
    *room += packed_bytes(frame);
    return packed;
}

static tc_status list_plane(tc_feeder *f, const void *target, const void *source,
                            const tercel_frame *frame, size_t rows) {
    const tc_row_upload plane = {.target = (void *)target,
                                 .source = source,
                                 .row_bytes = tc_row_bytes(frame),
                                 .pitch = frame->pitch,
                                 .rows = rows};
    if (source) TC_PUSH(&f->pool, &f->uploads, plane);
    return TERCEL_OK;
}

/* Makes room for the batch's frames in one of the two places, and lists their uploads. */
static tc_status list_uploads(tc_feeder *f, const tc_frame_batch *batch, int place) {
    const tc_frame_view *end = batch->views + batch->count;
    size_t bytes = 0;
    for (const tc_frame_view *view = batch->views; view < end; view++)
        if (needs_upload(f, view->frame)) bytes += packed_bytes(view->frame);
    TC_TRY(reserve_device(f, &f->device_frames[place], bytes));
    char *room = tercel_buffer_data(f->device_frames[place].buffer);
    f->uploads.count = 0;
    for (const tc_frame_view *view = batch->views; view < end; view++) {
        const tercel_frame *frame = view->frame;
        if (!needs_upload(f, frame)) continue;
        const tercel_frame packed = packed_at(&room, frame);
        TC_TRY(list_plane(f, packed.data, frame->data, frame, frame->height));
        TC_TRY(list_plane(f, packed.chroma, frame->chroma, frame, chroma_rows(frame)));
    }
    return TERCEL_OK;
}

static void describe_way_back(const tc_feeder *f, const tc_frame_view *view, size_t index) {
    for (size_t k = 0; k < 4; k++) {
        const tc_fitted_axis *axis = &view->fit.axes[k % 2];
        const float way[WAYS] = {(float)axis->origin, view->frame ? (float)axis->scale : 1,
                                 (float)view->sides[k % 2]};
        for (size_t part = 0; part < WAYS; part++)
            ((float *)(f->tables + way_offset(f, part)))[4 * index + k] = way[part];
    }
}

static tc_status fill_tables(tc_feeder *f, const tc_frame_view *views, size_t count) {
    char *room = tercel_buffer_data(f->device_frames[f->place].buffer);
    memset(f->tables, 0, way_offset(f, WAYS));
    for (size_t i = 0; i < count; i++) {
        const tercel_frame *given = views[i].frame;
        describe_way_back(f, &views[i], i);
        if (!given) continue;
        TC_REQUIRE_ARGUMENT(f->queue || given->memory == TERCEL_HOST,
                            "the frame is in device memory, but the model runs on %s",
                            f->context->model->devices.main->info.name);
        const tercel_frame frame = needs_upload(f, given) ? packed_at(&room, given) : *given;
        tc_describe_source(&views[i], &frame, f->bgr, (tc_pixel_source *)f->tables + i);
    }
    return TERCEL_OK;
}

static tc_status start_uploads(void *argument) {
    const tc_feeder *f = argument;
    return f->queue->device->backend->upload_rows(f->queue, f->uploads.items, f->uploads.count);
}

static void pack_on_host(const tc_feeder *f) {
    for (size_t i = 0; i < f->uploads.count; i++) {
        const tc_row_upload *p = &f->uploads.items[i];
        for (size_t y = 0; y < p->rows; y++)
            memcpy((char *)p->target + y * p->row_bytes, (const char *)p->source + y * p->pitch,
                   p->row_bytes);
    }
}

/* If this fails, the batch is uploaded in its turn instead. */
static void upload_next(void *argument) {
    tc_feeder *f = argument;
    const tc_backend *backend = f->queue->device->backend;
    tc_status status = list_uploads(f, f->next, !f->place);
    if (status != TERCEL_OK || f->uploads.count == 0) return;
    if (f->shares_memory)
        pack_on_host(f);
    else
        status = backend->upload_rows_ahead(f->queue, f->uploads.items, f->uploads.count);
    f->next->is_uploaded = status == TERCEL_OK;
}

static size_t listed_bytes(const tc_feeder *f) {
    size_t bytes = 0;
    for (size_t i = 0; i < f->uploads.count; i++)
        bytes += f->uploads.items[i].rows * f->uploads.items[i].row_bytes;
    return bytes;
}

static tc_status upload(tc_feeder *f, bool has_frames_there) {
    const size_t bytes = way_offset(f, WAYS),
                 ahead = has_frames_there && !f->shares_memory ? listed_bytes(f) : 0;
    if (f->shares_memory && !has_frames_there) pack_on_host(f);
    if (f->shares_memory || has_frames_there) f->uploads.count = 0;
    if (!f->are_tables_current || memcmp(f->tables, f->uploaded_tables, bytes) != 0)
        TC_PUSH(&f->pool, &f->uploads,
                ((tc_row_upload){tercel_buffer_data(f->device_tables.buffer), f->tables, bytes,
                                 bytes, 1}));
    f->are_tables_current = false;
    if (f->uploads.count) TC_TRY(f->queue->device->backend->enclose(f->queue, start_uploads, f));
    f->context->runner.frame_bytes += ahead + listed_bytes(f);
    memcpy(f->uploaded_tables, f->tables, bytes);
    f->are_tables_current = true;
    return TERCEL_OK;
}

static tc_status set_input(const tc_feeder *f, size_t input, tercel_type type, tc_shape shape,
                           size_t offset) {
    const char *tables = f->queue ? tercel_buffer_data(f->device_tables.buffer) : f->tables;
    const tercel_tensor tensor = {TERCEL_INIT(tercel_tensor),
                                  .type = type,
                                  .memory = f->queue ? TERCEL_DEVICE : TERCEL_HOST,
                                  .rank = (size_t)shape.rank,
                                  .shape = shape.dims,
                                  .data = tables + offset};
    return tercel_context_set_input(f->context, tc_pipeline_input_names[input], &tensor);
}

static tc_status bind(tc_feeder *f, const tc_frame_batch *frames) {
    const tc_fitted_axis *axes = frames->views->fit.axes;
    const int64_t batch = (int64_t)frames->count;
    if (frames->is_uploaded) f->place = !f->place;
    TC_TRY(reserve_views(f, frames->count));
    TC_TRY(list_uploads(f, frames, f->place));
    TC_TRY(fill_tables(f, frames->views, frames->count));
    TC_TRY(set_input(f, TC_IN_TABLE, TERCEL_UINT8, TC_SHAPE(batch, sizeof(tc_pixel_source)), 0));
    TC_TRY(set_input(f, TC_IN_CANVAS, TERCEL_UINT8,
                     TC_SHAPE(axes[TC_Y].canvas, axes[TC_X].canvas, 0), 0));
    for (size_t part = 0; part < WAYS; part++)
        TC_TRY(set_input(f, TC_IN_OFFSETS + part, TERCEL_FLOAT32, TC_SHAPE(batch, 1, 4),
                         way_offset(f, part)));
    return f->queue ? upload(f, frames->is_uploaded) : TERCEL_OK;
}

tercel_status tc_feeder_run(tc_feeder *feeder, const tc_frame_batch *batch, tc_frame_batch *next) {
    tc_runner *runner = &feeder->context->runner;
    TC_TRY(tc_public_status(bind(feeder, batch)));
    feeder->next = next;
    if (next) runner->before_wait = (tc_host_work){.call = upload_next, .argument = feeder};
    const tercel_status status = tercel_context_run(feeder->context);
    runner->before_wait = (tc_host_work){0};
    return status;
}
