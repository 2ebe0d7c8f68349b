/* Turns flags into a detector. */
#include "cli/model/detector.h"

#include "cli/base/claims.h"
#include "cli/base/file.h"
#include "cli/base/interrupt.h"

#define FIELD(name) offsetof(tc_detector_settings, name)

const tc_flag tc_detector_flags[] = {
    {"preset", "NAME", tc_flag_text, FIELD(preset),
     "such as ultralytics or yolox, or a file (default: as the model shows)"},
    {"labels", "FILE", tc_flag_text, FIELD(labels),
     "class names: coco, coco91, or a list, CSV, JSON or YAML file"},
    {"max-detections", "N", tc_flag_count, FIELD(max_detections),
     "for each frame (default: the preset's)"},
    {0},
};

/* Either may be a built-in name instead. */
static tc_exit claim_if_file(const char *name) {
    return name && tc_is_file(name) ? tc_claim_input(name) : TC_EXIT_OK;
}

tc_exit tc_read_detector_options(const tc_detector_settings *settings,
                                 tercel_detector_options *how) {
    *how = (tercel_detector_options){TERCEL_INIT(tercel_detector_options),
                                     .preset = settings->preset, .labels = settings->labels,
                                     .max_detections = settings->max_detections};
    TC_NEED(claim_if_file(settings->preset));
    return claim_if_file(settings->labels);
}

tc_exit tc_load_detector(const char *path, const tc_engine_settings *engine,
                         const tc_detector_settings *settings, tercel_detector **detector) {
    const tercel_context_options context = tc_context_options(engine, false);
    tc_engine_options read;
    tercel_detector_options how;
    tc_read_engine_options(engine, &read);
    TC_NEED(tc_read_detector_options(settings, &how));
    how.context = &context;
    TC_NEED(tc_claim_before_loading(path, engine));
    const tercel_status status = tercel_detector_load(path, &read.options, &how, detector);
    if (status != TERCEL_OK) TC_NEED(tc_check_interrupt());
    TC_NEED(tc_from_library(status));
    return tc_finish_loading(tercel_detector_model(*detector), engine);
}

tc_exit tc_clone_detector(const tercel_detector *detector, const tc_engine_settings *engine,
                          bool profile, tercel_detector **clone) {
    const tercel_context_options context = tc_context_options(engine, profile);
    return tc_from_library(tercel_detector_clone(detector, &context, clone));
}
