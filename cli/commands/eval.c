/* tercel eval: scores a detector on labelled pictures, alone or against a second way to run it. */
#include <stdlib.h>

#include "cli/base/claims.h"
#include "cli/commands/commands.h"
#include "cli/eval/state.h"
#include "cli/model/detector.h"
#include "cli/model/sides.h"

typedef struct eval_settings {
    tc_engine_settings engine;
    tc_detector_settings detector;
    tc_side_settings sides;
    const char *annotations, *images, *match_by, *coco;
    tc_amount max_drop;
    bool json;
} eval_settings;

#define FIELD(name) offsetof(eval_settings, name)

static const tc_flag eval_flags[] = {
    {"images", "DIR", tc_flag_text, FIELD(images), "the folder of the pictures"},
    {"annotations", "PATH", tc_flag_text, FIELD(annotations),
     "COCO's JSON, or YOLO's labels or YAML (default: ../labels)"},
    {"match-by", "name|order|id", tc_flag_text, FIELD(match_by),
     "how classes become categories (default: whichever fits)"},
    {"coco", "FILE.json", tc_flag_text, FIELD(coco),
     "save the detections, with the data set's ids"},
    {"json", NULL, tc_flag_switch, FIELD(json), "print the results as JSON"},
    {0},
};

static const tc_flag comparison_flags[] = {
    {"devices", "A,B", tc_flag_devices, FIELD(sides.devices), "score both, and hold B to A"},
    {"precisions", "A,B", tc_flag_precisions, FIELD(sides.precisions), "likewise"},
    {"max-drop", "POINTS", tc_flag_amount, FIELD(max_drop),
     "exit with 1 if B's mAP is lower by more, such as 0.5"},
    {0},
};

static tc_exit check_settings(const eval_settings *s) {
    if (!s->images) return TC_REFUSE("eval needs --images DIR");
    if (s->max_drop.given && !tc_sides_are_given(&s->sides))
        return TC_REFUSE("--max-drop needs two sides to compare: give --devices or --precisions");
    TC_NEED(tc_check_sides(&s->sides, &s->engine));
    tc_announce_drafts();
    return tc_claim_output(s->coco);
}

static tc_exit load(const eval_settings *s, tc_eval_state *eval) {
    const tc_engine_settings subject = tc_subject_of(&s->sides, &s->engine);
    TC_NEED(tc_load_detector(eval->path, &subject, &s->detector, &eval->subject.detector));
    const tercel_detector_info *model = tercel_detector_describe(eval->subject.detector);
    const tc_data_set_request request = {.annotations = s->annotations,
                                         .images = s->images,
                                         .keypoint_count = model->keypoint_count};
    TC_NEED(tc_data_set_read(&request, &eval->set));
    TC_NEED(tc_map_classes(model, s->match_by, &eval->set, &eval->classes));
    if (model->has_rotated_boxes)
        tc_note("warning: rotated boxes are scored by the upright boxes around them");
    if (!tc_sides_are_given(&s->sides)) return TC_EXIT_OK;
    const tc_engine_settings reference = tc_reference_of(&s->sides, &s->engine);
    return tc_load_detector(eval->path, &reference, &s->detector, &eval->reference.detector);
}

/* With no picture at all there are no figures, and an older file of detections stays. */
static tc_exit score(const eval_settings *s, tc_eval_state *eval) {
    if (s->coco) TC_NEED(tc_new_file_open(s->coco, &eval->coco));
    tc_exit status = tc_score_pictures(eval);
    if (status == TC_EXIT_OK && json_array_size(eval->errors) == eval->set.pictures.count)
        status = TC_REFUSE("none of the pictures could be read from %s", s->images);
    return s->coco ? tc_new_file_close(&eval->coco, status) : status;
}

static tc_exit judge(const eval_settings *s, const tc_eval_state *eval) {
    const size_t bad = json_array_size(eval->errors);
    if (bad)
        return TC_REFUSE("%zu of %zu pictures could not be read, so their objects count as missed",
                         bad, eval->set.pictures.count);
    const double drop =
        100 * (eval->reference.overall.figures[TC_AP] - eval->subject.overall.figures[TC_AP]);
    if (!s->max_drop.given || !(drop > s->max_drop.value)) return TC_EXIT_OK;
    return TC_STOP(TC_EXIT_DIFFERENT, "mAP drops by %.3g points, which is more than --max-drop %g",
                   drop, s->max_drop.value);
}

static tc_exit evaluate(const eval_settings *s, tc_eval_state *eval) {
    TC_NEED(check_settings(s));
    TC_NEED(load(s, eval));
    TC_NEED(score(s, eval));
    if (s->json)
        tc_json_finish(tc_scores_to_json(eval));
    else
        tc_print_scores(eval);
    return judge(s, eval);
}

static tc_exit evaluate_model(const eval_settings *settings, const char *path) {
    tc_eval_state eval = {.path = path, .errors = tc_or_exit(json_array())};
    const tc_exit status = evaluate(settings, &eval);
    tc_free_eval_side(&eval.subject);
    tc_free_eval_side(&eval.reference);
    free(eval.classes.categories);
    tc_data_set_free(&eval.set);
    json_decref(eval.errors);
    return status;
}

static tc_exit eval_main(char **arguments) {
    eval_settings s = {.engine.score_threshold = {.value = TC_SCORING_THRESHOLD, .given = true}};
    const tc_flag_group groups[] = {
        {"Options", eval_flags, &s},
        {"Two devices or precisions", comparison_flags, &s},
        {"Detector", tc_detector_flags, &s.detector},
        {"Engine (the score threshold is 0.001 by default)", tc_engine_flags, &s.engine},
        {0}};
    tc_list operands = {0};
    tc_exit status = tc_parse_flags(&tc_eval_command, groups, arguments, &operands);
    if (status == TC_EXIT_OK && operands.count > 1)
        status = TC_REFUSE("eval takes one model; '%s' is extra", (char *)operands.items[1]);
    if (status == TC_EXIT_OK) status = evaluate_model(&s, operands.items[0]);
    tc_side_settings_free(&s.sides);
    tc_list_clear(&operands, NULL);
    return status;
}

const tc_command tc_eval_command = {
    .name = "eval",
    .operands = "MODEL",
    .summary = "Measure a detector's mAP on labelled pictures, on one device or on two",
    .examples = "  tercel eval yolo11n.onnx --annotations instances_val2017.json --images val2017\n"
                "  tercel eval best.onnx --annotations data.yaml --images images/val\n"
                "  tercel eval best.onnx --images images/val --devices cpu,cuda --max-drop 0.5\n",
    .main = eval_main,
};
