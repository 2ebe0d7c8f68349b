/* A small model that only prepares pictures. */
#include "vision/detector/preparer.h"

#include "vision/status.h"

#include <stdlib.h>

tc_frame_view tc_whole_frame(const tc_picture_rule *rule, const tercel_frame *frame) {
    tc_frame_view view = {.frame = frame, .sides = {(int64_t)frame->width, (int64_t)frame->height}};
    view.fit = tc_fit_frame(rule, view.sides);
    return view;
}

static tercel_status give_preset(void *user, tercel_graph *graph, const tc_preset **preset) {
    (void)graph;
    *preset = user;
    return TERCEL_OK;
}

tercel_status tc_preparer_open(const tercel_graph *graph, const tc_preset *preset,
                               const tercel_options *options, const tercel_context_options *context,
                               tc_preparer **preparer) {
    tc_preparer *p = calloc(1, sizeof *p);
    if (!p) return TC_VISION_NO_MEMORY();
    p->preset = *preset;
    const tc_pipeline_request request = {
        .graph = graph, .choose = give_preset, .user = &p->preset, .only_inputs = true};
    tercel_status status = tc_pipeline_load(&request, options, &p->model);
    if (status == TERCEL_OK) status = tercel_context_create(p->model, context, &p->context);
    if (status == TERCEL_OK) status = tc_feeder_create(p->context, &preset->picture, &p->feeder);
    if (status == TERCEL_OK)
        *preparer = p;
    else
        tc_preparer_free(p);
    return status;
}

void tc_preparer_free(tc_preparer *preparer) {
    if (!preparer) return;
    tc_feeder_free(preparer->feeder);
    tercel_context_free(preparer->context);
    tercel_model_free(preparer->model);
    free(preparer);
}

tercel_status tc_prepare_frame(tc_preparer *preparer, const tercel_frame *frame) {
    const tc_picture_rule *rule = &preparer->preset.picture;
    const size_t count = rule->batch > 0 ? (size_t)rule->batch : 1;
    tercel_frame checked;
    TC_VISION_TRY(tc_read_frame(frame, &checked));
    tc_frame_view *views = calloc(count, sizeof *views);
    if (!views) return TC_VISION_NO_MEMORY();
    for (size_t i = 0; i < count; i++) views[i] = tc_whole_frame(rule, &checked);
    const tc_frame_batch batch = {.views = views, .count = count};
    const tercel_status status = tc_feeder_run(preparer->feeder, &batch, NULL);
    free(views);
    return status;
}
