/* tercel edit: changes an ONNX file and saves the result under another name. */
#include <stdlib.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/base/text.h"
#include "cli/commands/commands.h"
#include "cli/model/describe.h"
#include "cli/model/detector.h"
#include "cli/model/limits.h"
#include "cli/model/plugins.h"
#include "cli/model/session.h"
#include "cli/model/specs.h"

enum { MOST_CHANNELS = 64 };
#define FREE_BATCH SIZE_MAX

typedef struct channels {
    double values[MOST_CHANNELS];
    size_t count;
} channels;

typedef struct edit_settings {
    const char *output, *layout;
    bool fold, lower, json;
    size_t batch;
    tc_list inputs, outputs, added, shapes; /* of tercel_tensor_spec */
    tc_list score_thresholds, iou_thresholds;
    tercel_input_form form;
    channels mean, std, scale;
    tercel_nms_spec nms;
    int32_t *background;
    tc_detector_settings detector;
    tc_engine_settings engine;
} edit_settings;

static tc_exit parse_channels(const char *text, void *field) {
    channels *list = field;
    const char *rest = text;
    for (list->count = 0; list->count < MOST_CHANNELS; rest++) {
        if (!tc_scan_number(&rest, &list->values[list->count++])) break;
        if (!*rest) return TC_EXIT_OK;
        if (*rest != ',') break;
    }
    return TC_REFUSE("expected one number, or one for each channel, got '%s'", text);
}

static tc_exit parse_class(const char *text, void *field) {
    int32_t **label = field;
    const char *rest = text;
    int64_t value = 0;
    if (!tc_scan_whole(&rest, &value) || *rest || value > INT32_MAX)
        return TC_REFUSE("expected the number of a class, got '%s'", text);
    if (!*label) *label = tc_zeroed(1, sizeof **label);
    **label = (int32_t)value;
    return TC_EXIT_OK;
}

static tc_exit parse_batch(const char *text, void *field) {
    if (strcmp(text, "free") != 0) return tc_flag_count(text, field);
    *(size_t *)field = FREE_BATCH;
    return TC_EXIT_OK;
}

#define FIELD(name) offsetof(edit_settings, name)

static const tc_flag general_flags[] = {
    {"output", "FILE", tc_flag_text, FIELD(output), "where the edited model goes"},
    {"fold", NULL, tc_flag_switch, FIELD(fold), "fold constants, and drop what does nothing"},
    {"lower", NULL, tc_flag_switch, FIELD(lower), "rewrite plugin nodes as standard operators"},
    {"inputs", "NAME[=TYPE:SHAPE]", tc_flag_tensors, FIELD(inputs),
     "start at these tensors; commas between them"},
    {"outputs", "NAME[=TYPE:SHAPE]", tc_flag_tensors, FIELD(outputs), "end at these tensors"},
    {"add-outputs", "NAME[=TYPE:SHAPE]", tc_flag_tensors, FIELD(added),
     "make these tensors outputs as well"},
    {"batch", "N", parse_batch, FIELD(batch), "fix the batch size, or with 'free' allow any"},
    {"shapes", "NAME:1x3x640x640", tc_flag_shapes, FIELD(shapes), "fix or change inputs' sizes"},
    {"plugin", "LIBRARY", tc_flag_plugin, FIELD(engine.registry),
     "know the shape rules of this library's operators; repeatable"},
    {"limit", "NAME=N", tc_flag_limit, FIELD(engine.limits),
     "move a limit, such as nodes=5000 or host-bytes=2G; repeatable"},
    {"map-external-data", NULL, tc_flag_switch, FIELD(engine.map_external_data), TC_MAP_DATA_HELP},
    {"json", NULL, tc_flag_switch, FIELD(json), "print the results as JSON"},
    {0},
};

static const tc_flag input_flags[] = {
    {"image-input", "NAME", tc_flag_text, FIELD(form.name), "which input; default: the first"},
    {"layout", "nchw|nhwc", tc_flag_text, FIELD(layout), "the layout that it takes from now on"},
    {"type", "TYPE", tc_flag_type, FIELD(form.type), "the type that it takes, such as uint8"},
    {"mean", "X[,X,X]", parse_channels, FIELD(mean), "have the model subtract this,"},
    {"std", "X[,X,X]", parse_channels, FIELD(std), "then divide by this,"},
    {"scale", "X[,X,X]", parse_channels, FIELD(scale), "then multiply by this, such as 1/255"},
    {0},
};

static const tc_flag nms_flags[] = {
    {"score-threshold", "X", tc_flag_repeated, FIELD(score_thresholds),
     "of the last NMS stage, or as NODE=X of any one"},
    {"iou-threshold", "X", tc_flag_repeated, FIELD(iou_thresholds), "likewise"},
    {"nms-boxes", "NAME", tc_flag_text, FIELD(nms.boxes),
     "append NMS to boxes [B,N,4], [B,4,N], [B,N,C,4] or 'NAME[0:4]',"},
    {"nms-scores", "NAME", tc_flag_text, FIELD(nms.scores),
     "and scores [B,N,C], [B,C,N] or 'NAME[4:]'"},
    {"nms-anchors", "NAME", tc_flag_text, FIELD(nms.anchors), "the boxes are offsets from these"},
    {"nms-centres", NULL, tc_flag_switch, FIELD(nms.centres), "boxes are a centre and a size"},
    {"nms-sigmoid", NULL, tc_flag_switch, FIELD(nms.sigmoid), "scores are logits"},
    {"nms-class-agnostic", NULL, tc_flag_switch, FIELD(nms.class_agnostic),
     "boxes of different classes suppress each other too"},
    {"nms-background", "CLASS", parse_class, FIELD(background), "a class that is never detected"},
    {"nms-max-boxes", "N", tc_flag_count, FIELD(nms.max_boxes), "for each image; default 100"},
    {0},
};

static double channel_or_one(const channels *list, size_t index) {
    return list->count ? list->values[index % list->count] : 1;
}

static tc_exit convert_input(const edit_settings *s, tercel_graph *graph) {
    tercel_input_form form = s->form;
    double factors[MOST_CHANNELS];
    if (s->std.count > 1 && s->scale.count > 1 && s->std.count != s->scale.count)
        return TC_REFUSE("--std and --scale disagree on the number of channels");
    if (s->layout)
        form.layout = strcmp(s->layout, "nhwc") == 0 ? TERCEL_LAYOUT_NHWC : TERCEL_LAYOUT_NCHW;
    form.mean = s->mean.values;
    form.mean_count = s->mean.count;
    form.scale = factors;
    form.scale_count = s->std.count > s->scale.count ? s->std.count : s->scale.count;
    for (size_t i = 0; i < form.scale_count; i++) {
        if (channel_or_one(&s->std, i) == 0) return TC_REFUSE("--std: it cannot be 0");
        factors[i] = channel_or_one(&s->scale, i) / channel_or_one(&s->std, i);
    }
    if (!form.name && !form.layout && !form.type && !form.mean_count && !form.scale_count)
        return TC_EXIT_OK;
    return tc_from_library(tercel_graph_convert_input(graph, &form));
}

static bool reads_ultralytics_output(const tercel_graph *graph, const char *boxes) {
    static const char output[] = "output0[";
    const char *author = tercel_graph_metadata(graph, "author");
    return author && strcmp(author, "Ultralytics") == 0 && boxes &&
           strncmp(boxes, output, strlen(output)) == 0;
}

static tc_exit append_nms(const edit_settings *s, tercel_graph *graph) {
    tercel_nms_spec nms = s->nms;
    nms.background_class = s->background;
    if (!nms.centres && reads_ultralytics_output(graph, nms.boxes))
        tc_note(
            "warning: Ultralytics' raw boxes are a centre and a size, which needs --nms-centres");
    if (nms.boxes && nms.scores) return tc_from_library(tercel_graph_append_nms(graph, &nms));
    if (nms.boxes || nms.scores || nms.anchors || nms.max_boxes || nms.background_class ||
        nms.centres || nms.sigmoid || nms.class_agnostic)
        return TC_REFUSE("appending NMS needs both --nms-boxes and --nms-scores");
    return TC_EXIT_OK;
}

/* Each text is "X" or "NODE=X". With a preset, the former is left for it in `*for_preset`. */
static tc_exit set_thresholds(const edit_settings *s, tercel_graph *graph, bool iou,
                              tc_amount *for_preset) {
    const tc_list *texts = iou ? &s->iou_thresholds : &s->score_thresholds;
    for (size_t i = 0; i < texts->count; i++) {
        const char *text = texts->items[i], *equals = strrchr(text, '=');
        const char *rest = equals ? equals + 1 : text;
        double number = 0;
        if (!tc_scan_number(&rest, &number) || *rest)
            return TC_REFUSE("expected a threshold such as 0.5 or NODE=0.5, got '%s'", text);
        if (!equals && s->detector.preset) {
            *for_preset = (tc_amount){.value = number, .given = true};
            continue;
        }
        const float value = (float)number;
        char *node = equals ? tc_text("%.*s", (int)(equals - text), text) : NULL;
        const tercel_status status =
            tercel_graph_set_thresholds(graph, node, iou ? NULL : &value, iou ? &value : NULL);
        free(node);
        TC_NEED(tc_from_library(status));
    }
    return TC_EXIT_OK;
}

static tc_exit set_thresholds_and_preset(const edit_settings *s, tercel_graph *graph) {
    tc_amount score = {0}, iou = {0};
    TC_NEED(set_thresholds(s, graph, false, &score));
    TC_NEED(set_thresholds(s, graph, true, &iou));
    if (!s->detector.preset)
        return s->detector.labels || s->detector.max_detections
                   ? TC_REFUSE("--labels and --max-detections need --preset")
                   : TC_EXIT_OK;
    tercel_detector_options how;
    TC_NEED(tc_read_detector_options(&s->detector, &how));
    return tc_from_library(
        tercel_graph_apply_preset(graph, &how, score.given ? &(float){(float)score.value} : NULL,
                                  iou.given ? &(float){(float)iou.value} : NULL));
}

/* Sizes come before the input's new form, so they are in the file's layout. Names come before
 * folding, which may remove them. */
static tc_exit apply_edits(const edit_settings *s, tercel_graph *graph) {
    if (s->inputs.count || s->outputs.count)
        TC_NEED(tc_from_library(tercel_graph_cut(graph, tc_specs_of(&s->inputs), s->inputs.count,
                                                 tc_specs_of(&s->outputs), s->outputs.count)));
    if (s->batch == FREE_BATCH)
        TC_NEED(tc_from_library(tercel_graph_make_batch_free(graph)));
    else if (s->batch)
        TC_NEED(tc_from_library(tercel_graph_set_batch(graph, (int64_t)s->batch)));
    if (s->shapes.count)
        TC_NEED(tc_from_library(
            tercel_graph_set_shapes(graph, tc_specs_of(&s->shapes), s->shapes.count)));
    TC_NEED(append_nms(s, graph));
    TC_NEED(set_thresholds_and_preset(s, graph));
    if (s->added.count)
        TC_NEED(tc_from_library(
            tercel_graph_add_outputs(graph, tc_specs_of(&s->added), s->added.count)));
    TC_NEED(convert_input(s, graph));
    if (s->lower) TC_NEED(tc_from_library(tercel_graph_lower(graph)));
    return s->fold ? tc_from_library(tercel_graph_fold(graph)) : TC_EXIT_OK;
}

static tc_exit save_and_report(const edit_settings *s, tercel_graph *graph) {
    TC_NEED(tc_save_graph(graph, s->output));
    const tercel_graph_info *info = NULL;
    TC_NEED(tc_from_library(tercel_graph_describe(graph, &info)));
    if (s->json)
        tc_json_finish(tc_graph_to_json(s->output, info));
    else
        tc_print_graph(s->output, info);
    return TC_EXIT_OK;
}

static tc_exit edit_file(const edit_settings *s, const char *path) {
    if (!s->output) return TC_REFUSE("edit needs --output FILE");
    TC_NEED(tc_claim_output(s->output));
    tercel_graph *graph = NULL;
    TC_NEED(tc_load_graph(path, &s->engine, &graph));
    tc_exit status = apply_edits(s, graph);
    if (status == TC_EXIT_OK) status = save_and_report(s, graph);
    tercel_graph_free(graph);
    return status;
}

static tc_exit edit_main(char **arguments) {
    edit_settings s = {.form = {TERCEL_INIT(tercel_input_form)},
                       .nms = {TERCEL_INIT(tercel_nms_spec)}};
    const tc_flag_group groups[] = {
        {"Options", general_flags, &s},
        {"The image input", input_flags, &s},
        {"Non-maximum suppression", nms_flags, &s},
        {"A whole pipeline, from frames to detections (--preset auto: as the model shows)",
         tc_detector_flags, &s.detector},
        {0}};
    tc_list operands = {0};
    tc_exit status = tc_parse_flags(&tc_edit_command, groups, arguments, &operands);
    if (status == TC_EXIT_OK && operands.count > 1)
        status = TC_REFUSE("edit takes one model; '%s' is extra", (char *)operands.items[1]);
    if (status == TC_EXIT_OK) status = edit_file(&s, operands.items[0]);
    tc_list *specs[] = {&s.inputs, &s.outputs, &s.added, &s.shapes};
    for (size_t i = 0; i < TC_LENGTH(specs); i++) tc_specs_free(specs[i]);
    tc_list_clear(&s.score_thresholds, NULL);
    tc_list_clear(&s.iou_thresholds, NULL);
    tc_list_clear(&operands, NULL);
    free(s.background);
    return status;
}

const tc_command tc_edit_command = {
    .name = "edit",
    .operands = "MODEL",
    .summary = "Change a model's inputs, outputs or NMS, and save it as valid ONNX",
    .examples =
        "  tercel edit detector.onnx --lower --fold --output standard.onnx\n"
        "  tercel edit yolo11n.onnx --preset ultralytics --output pipeline.onnx\n"
        "  tercel edit detector.onnx --batch 4 --layout nhwc --type uint8 --output frames.onnx\n"
        "  tercel edit raw.onnx --nms-boxes boxes --nms-scores scores --output detector.onnx\n"
        "  tercel edit detector.onnx --inputs p3,p4 --outputs scores --output head.onnx\n",
    .main = edit_main,
};
