/* Loading, cloning and freeing detectors. */
#include "vision/detector/detector.h"

#include "vision/status.h"

#include <stdlib.h>

/* Where the batch is free. A CPU gains little from more, and pays in memory. */
enum { GPU_BATCH = 8, CPU_BATCH = 1 };
enum { MOST_DETECTIONS = 1 << 20 };

tercel_status tc_override_preset(tc_preset *preset, const float *score_threshold,
                                 const float *iou_threshold, size_t max_detections) {
    tc_output_rule *rule = &preset->outputs;
    if (score_threshold) rule->score_threshold = *score_threshold;
    if (iou_threshold) rule->iou_threshold = *iou_threshold;
    TC_VISION_REQUIRE(rule->score_threshold >= 0 && rule->score_threshold <= 1,
                      "the score threshold is %g, but must be from 0 to 1", rule->score_threshold);
    TC_VISION_REQUIRE(rule->iou_threshold >= 0 && rule->iou_threshold <= 1,
                      "the IoU threshold is %g, but must be from 0 to 1", rule->iou_threshold);
    if (!max_detections) max_detections = (size_t)rule->max_detections;
    TC_VISION_REQUIRE(max_detections <= MOST_DETECTIONS, "%zu detections are more than %d",
                      max_detections, MOST_DETECTIONS);
    rule->max_detections = (int64_t)max_detections;
    return TERCEL_OK;
}

typedef struct loading {
    tc_loaded_detector *loaded;
    tercel_options options;
    tercel_detector_options how;
} loading;

/* Some exports declare a free batch, and then give results for one frame alone. */
static tercel_status notice_dropped_batch(tercel_graph *graph, tc_preset *preset) {
    const tercel_graph_info *info;
    TC_VISION_TRY(tercel_graph_describe(graph, &info));
    const tercel_port *boxes = info->outputs[preset->outputs.boxes.output];
    if (preset->outputs.unbatched || !boxes->rank || boxes->shape[0] == 1) preset->most_frames = 1;
    return TERCEL_OK;
}

static tercel_status choose_preset(void *user, tercel_graph *graph, const tc_preset **preset) {
    const loading *l = user;
    tc_loaded_detector *loaded = l->loaded;
    TC_VISION_TRY(tc_fit_preset(graph, l->how.preset, l->how.labels, &l->options, &loaded->fitted));
    loaded->preset = loaded->fitted->preset;
    *preset = &loaded->preset;
    TC_VISION_TRY(notice_dropped_batch(graph, &loaded->preset));
    return tc_override_preset(&loaded->preset, l->options.score_threshold, l->options.iou_threshold,
                              l->how.max_detections);
}

static size_t choose_batch(const tc_loaded_detector *loaded, const tercel_context *context) {
    const tc_preset *preset = &loaded->preset;
    if (preset->picture.batch > 0) return (size_t)preset->picture.batch;
    const int64_t usual = tercel_context_stream(context) ? GPU_BATCH : CPU_BATCH;
    return (size_t)(preset->most_frames && preset->most_frames < usual ? preset->most_frames
                                                                       : usual);
}

/* The upload of a group's first batch overlaps nothing, so a group has several. */
static size_t choose_group(size_t batch, const tercel_context *context) {
    if (!tercel_context_stream(context)) return batch;
    const size_t batches = GPU_BATCH / batch;
    return (batches > 2 ? batches : 2) * batch;
}

static void describe(tc_loaded_detector *loaded, const tercel_context *context) {
    const tc_output_rule *rule = &loaded->preset.outputs;
    const size_t batch = choose_batch(loaded, context);
    loaded->info = (tercel_detector_info){
        .preset = loaded->fitted->name,
        .label_count = loaded->fitted->label_count,
        .labels = loaded->fitted->labels,
        .class_count = loaded->fitted->class_count,
        .keypoint_count =
            rule->keypoints.given && rule->keypoint_count > 0 ? (size_t)rule->keypoint_count : 0,
        .has_masks = rule->masks.given,
        .has_rotated_boxes = rule->angle.given,
        .batch = batch,
        .score_threshold = rule->score_threshold,
        .max_detections = (size_t)rule->max_detections,
        .group = choose_group(batch, context)};
}

static void release(tc_loaded_detector *loaded) {
    if (!loaded || atomic_fetch_sub(&loaded->references, 1) > 1) return;
    tercel_model_free(loaded->model);
    tc_fitted_preset_free(loaded->fitted);
    free(loaded);
}

void tercel_detector_free(tercel_detector *detector) {
    if (!detector) return;
    tc_preparer_free(detector->croppers[TERCEL_HOST]);
    tc_preparer_free(detector->croppers[TERCEL_DEVICE]);
    tc_feeder_free(detector->feeder);
    tercel_context_free(detector->context);
    release(detector->loaded);
    free(detector->frames);
    free(detector->views);
    free(detector);
}

static tercel_status equip(tercel_detector *d, const tercel_context_options *options) {
    TC_VISION_TRY(tercel_context_create(d->loaded->model, options, &d->context));
    d->has_callers_stream = options && options->stream;
    TC_VISION_TRY(tc_feeder_create(d->context, &d->loaded->preset.picture, &d->feeder));
    const size_t batch = choose_batch(d->loaded, d->context);
    d->frames = calloc(2 * batch, sizeof *d->frames);
    d->views = calloc(2 * batch, sizeof *d->views);
    return d->frames && d->views ? TERCEL_OK : TC_VISION_NO_MEMORY();
}

static tercel_status open_detector(tc_loaded_detector *loaded,
                                   const tercel_context_options *options,
                                   tercel_detector **detector) {
    tercel_detector *made = calloc(1, sizeof *made);
    if (!made) return TC_VISION_NO_MEMORY();
    atomic_fetch_add(&loaded->references, 1);
    made->loaded = loaded;
    const tercel_status status = equip(made, options);
    if (status == TERCEL_OK)
        *detector = made;
    else
        tercel_detector_free(made);
    return status;
}

static tercel_status load_into(loading *l, tc_pipeline_request request,
                               tercel_detector **detector) {
    tc_loaded_detector *loaded = l->loaded;
    TC_VISION_TRY(
        tc_read_struct("tercel_limits", l->options.limits, &loaded->limits, sizeof loaded->limits));
    TC_VISION_TRY(tc_read_struct("tercel_allocator", l->options.allocator, &loaded->allocator,
                                 sizeof loaded->allocator));
    loaded->limits.struct_size = sizeof loaded->limits;
    loaded->allocator.struct_size = sizeof loaded->allocator;
    request.choose = choose_preset;
    request.user = l;
    TC_VISION_TRY(tc_pipeline_load(&request, &l->options, &loaded->model));
    TC_VISION_TRY(open_detector(loaded, l->how.context, detector));
    describe(loaded, (*detector)->context);
    return TERCEL_OK;
}

static tercel_status load(tc_pipeline_request request, const tercel_options *options,
                          const tercel_detector_options *how, tercel_detector **detector) {
    loading l;
    TC_VISION_TRY(tc_read_struct("tercel_options", options, &l.options, sizeof l.options));
    TC_VISION_TRY(tc_read_struct("tercel_detector_options", how, &l.how, sizeof l.how));
    l.options.struct_size = sizeof l.options;
    if (!l.options.precision) l.options.precision = TERCEL_PRECISION_FAST;
    l.loaded = calloc(1, sizeof *l.loaded);
    if (!l.loaded) return TC_VISION_NO_MEMORY();
    atomic_init(&l.loaded->references, 1);
    const tercel_status status = load_into(&l, request, detector);
    release(l.loaded);
    return status;
}

tercel_status tercel_detector_load(const char *path, const tercel_options *options,
                                   const tercel_detector_options *how, tercel_detector **detector) {
    TC_VISION_REQUIRE_POINTER(detector);
    *detector = NULL;
    TC_VISION_REQUIRE_POINTER(path);
    return load((tc_pipeline_request){.path = path}, options, how, detector);
}

tercel_status tercel_detector_from_graph(tercel_graph *graph, const tercel_options *options,
                                         const tercel_detector_options *how,
                                         tercel_detector **detector) {
    TC_VISION_REQUIRE_POINTER(detector);
    *detector = NULL;
    TC_VISION_REQUIRE_POINTER(graph);
    return load((tc_pipeline_request){.graph = graph}, options, how, detector);
}

tercel_status tercel_detector_clone(const tercel_detector *detector,
                                    const tercel_context_options *context,
                                    tercel_detector **clone) {
    TC_VISION_REQUIRE_POINTER(clone);
    *clone = NULL;
    TC_VISION_REQUIRE_POINTER(detector);
    return open_detector(detector->loaded, context, clone);
}

const tercel_detector_info *tercel_detector_describe(const tercel_detector *detector) {
    return detector ? &detector->loaded->info : NULL;
}

const tercel_model *tercel_detector_model(const tercel_detector *detector) {
    return detector ? detector->loaded->model : NULL;
}

tercel_context *tercel_detector_context(const tercel_detector *detector) {
    return detector ? detector->context : NULL;
}
