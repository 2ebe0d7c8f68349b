/* Binds frames to a pipeline's inputs.
 *
 * On a GPU, the tables that describe the frames keep their address, so the CUDA graph stays valid.
 * They are uploaded only when they change: a stream of like frames uploads nothing but pixels. */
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
    bool bgr;
    /* Room for `capacity` views. The tables are the sources, and then each part of the way back. */
    tc_pool pool;
    size_t capacity;
    char *tables, *uploaded_tables;
    TC_LIST(tc_row_upload) uploads;
    device_memory device_tables, device_frames;
    bool are_tables_current;
};

tercel_status tc_feeder_create(tercel_context *context, const tc_picture_rule *rule,
                               tc_feeder **feeder) {
    const tercel_allocator *allocator = context->model->settings->allocator;
    *feeder = tc_allocate(allocator, sizeof **feeder);
    if (!*feeder) return tc_public_status(TERCEL_ERROR_MEMORY);
    **feeder = (tc_feeder){.context = context,
                           .queue = context->runner.queues[TC_DEVICE],
                           .bgr = rule->bgr && rule->channels == 3,
                           .pool = {.allocator = allocator}};
    return TERCEL_OK;
}

void tc_feeder_free(tc_feeder *feeder) {
    if (!feeder) return;
    tercel_buffer_free(feeder->device_tables.buffer);
    tercel_buffer_free(feeder->device_frames.buffer);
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
    TC_TRY(tercel_buffer_create(f->context->model, bytes, &memory->buffer));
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

static bool needs_upload(const tc_feeder *f, const tercel_frame *frame) {
    return f->queue && frame && frame->memory == TERCEL_HOST;
}

static size_t chroma_rows(const tercel_frame *frame) {
    return frame->chroma ? (frame->height + 1) / 2 : 0;
}

static size_t packed_bytes(const tercel_frame *frame) {
    return aligned(tc_row_bytes(frame) * (frame->height + chroma_rows(frame)));
}

/* Gives the frame as it will lie at `target`, without gaps between its rows. */
static tc_status list_upload(tc_feeder *f, tercel_frame *frame, char *target) {
    const size_t row = tc_row_bytes(frame);
    char *chroma = frame->chroma ? target + row * frame->height : NULL;
    TC_PUSH(&f->pool, &f->uploads,
            ((tc_row_upload){target, frame->data, row, frame->pitch, frame->height}));
    if (chroma)
        TC_PUSH(&f->pool, &f->uploads,
                ((tc_row_upload){chroma, frame->chroma, row, frame->pitch, chroma_rows(frame)}));
    frame->data = target;
    frame->chroma = chroma;
    frame->pitch = row;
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
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        if (needs_upload(f, views[i].frame)) bytes += packed_bytes(views[i].frame);
    TC_TRY(reserve_device(f, &f->device_frames, bytes));
    char *target = tercel_buffer_data(f->device_frames.buffer);
    memset(f->tables, 0, way_offset(f, WAYS));
    f->uploads.count = 0;
    for (size_t i = 0; i < count; i++) {
        describe_way_back(f, &views[i], i);
        if (!views[i].frame) continue;
        tercel_frame frame = *views[i].frame;
        TC_REQUIRE_ARGUMENT(f->queue || frame.memory == TERCEL_HOST,
                            "the frame is in device memory, but the model runs on %s",
                            f->context->model->devices.main->info.name);
        if (needs_upload(f, &frame)) {
            TC_TRY(list_upload(f, &frame, target));
            target += packed_bytes(&frame);
        }
        tc_describe_source(&views[i], &frame, f->bgr, (tc_pixel_source *)f->tables + i);
    }
    return TERCEL_OK;
}

static tc_status start_uploads(void *argument) {
    const tc_feeder *f = argument;
    return f->queue->device->backend->upload_rows(f->queue, f->uploads.items, f->uploads.count);
}

static tc_status upload(tc_feeder *f) {
    const size_t bytes = way_offset(f, WAYS);
    if (!f->are_tables_current || memcmp(f->tables, f->uploaded_tables, bytes) != 0)
        TC_PUSH(&f->pool, &f->uploads,
                ((tc_row_upload){tercel_buffer_data(f->device_tables.buffer), f->tables, bytes,
                                 bytes, 1}));
    f->are_tables_current = false;
    if (f->uploads.count) TC_TRY(f->queue->device->backend->enclose(f->queue, start_uploads, f));
    for (size_t i = 0; i < f->uploads.count; i++)
        f->context->runner.frame_bytes += f->uploads.items[i].rows * f->uploads.items[i].row_bytes;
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

static tc_status bind(tc_feeder *f, const tc_frame_view *views, size_t count) {
    const tc_fitted_axis *axes = views->fit.axes;
    const int64_t batch = (int64_t)count;
    TC_TRY(reserve_views(f, count));
    TC_TRY(fill_tables(f, views, count));
    TC_TRY(set_input(f, TC_IN_TABLE, TERCEL_UINT8, TC_SHAPE(batch, sizeof(tc_pixel_source)), 0));
    TC_TRY(set_input(f, TC_IN_CANVAS, TERCEL_UINT8,
                     TC_SHAPE(axes[TC_Y].canvas, axes[TC_X].canvas, 0), 0));
    for (size_t part = 0; part < WAYS; part++)
        TC_TRY(set_input(f, TC_IN_OFFSETS + part, TERCEL_FLOAT32, TC_SHAPE(batch, 1, 4),
                         way_offset(f, part)));
    return f->queue ? upload(f) : TERCEL_OK;
}

tercel_status tc_feeder_bind(tc_feeder *feeder, const tc_frame_view *views, size_t count) {
    return tc_public_status(bind(feeder, views, count));
}
