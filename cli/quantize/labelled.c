/* Each score is the one that `eval` would give. */
#include "cli/quantize/labelled.h"

#include <math.h>
#include <stdlib.h>

#include "cli/base/interrupt.h"

static tc_exit open_detector(tc_labelled *l, tercel_graph *graph) {
    const tercel_context_options context = tc_context_options(l->engine, false);
    tc_engine_settings engine = *l->engine;
    tc_engine_options read;
    tercel_detector_options how;
    if (!engine.score_threshold.given)
        engine.score_threshold = (tc_amount){.value = TC_SCORING_THRESHOLD, .given = true};
    tc_read_engine_options(&engine, &read);
    TC_NEED(tc_read_detector_options(&(tc_detector_settings){.preset = l->preset}, &how));
    how.context = &context;
    if (l->eval.errors) read.options.log = NULL; /* it would only repeat itself */
    return tc_from_library(
        tercel_detector_from_graph(graph, &read.options, &how, &l->eval.subject.detector));
}

static tc_exit read_labels(tc_labelled *l) {
    const tercel_detector_info *model = tercel_detector_describe(l->eval.subject.detector);
    l->eval.errors = tc_or_exit(json_array());
    l->request.keypoint_count = model->keypoint_count;
    TC_NEED(tc_data_set_read(&l->request, &l->eval.set));
    return tc_map_classes(model, NULL, &l->eval.set, &l->eval.classes);
}

static tc_exit score(tc_labelled *l, tercel_graph *graph, double *map) {
    TC_NEED(open_detector(l, graph));
    if (!l->eval.errors) TC_NEED(read_labels(l));
    l->eval.scored = l->eval.misfits = 0;
    TC_NEED(tc_score_pictures(&l->eval));
    if (json_array_size(l->eval.errors))
        return TC_REFUSE("%zu of the %zu labelled pictures could not be read from %s",
                         json_array_size(l->eval.errors), l->eval.set.pictures.count,
                         l->request.images);
    *map = 100 * l->eval.subject.overall.figures[TC_AP];
    return isnan(*map) ? TC_REFUSE("the labels hold no object, so there is no mAP") : TC_EXIT_OK;
}

tc_exit tc_score_graph(tc_labelled *labelled, tercel_graph *graph, double *map) {
    const tc_exit status = score(labelled, graph, map);
    tc_free_eval_side(&labelled->eval.subject);
    return status == TC_EXIT_OK || tc_check_interrupt() == TC_EXIT_OK ? status
                                                                      : TC_EXIT_INTERRUPTED;
}

void tc_free_labelled(tc_labelled *labelled) {
    free(labelled->eval.classes.categories);
    tc_data_set_free(&labelled->eval.set);
    json_decref(labelled->eval.errors);
}
