/* A pipeline as a file. Its metadata describes it, so that it is a detector's model in its turn. */
#include "vision/detector/detector.h"
#include "vision/status.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void write_preset(FILE *text, const tc_fitted_preset *fitted, const tc_preset *preset,
                         const tercel_graph_info *network) {
    const tc_output_rule *rule = &preset->outputs;
    fputs("resize: fit\nclip: false\n", text);
    fputs(rule->angle.given ? "boxes: " TC_OUTPUT_ROTATED "[0:4]\nbox_format: cxcywh\n"
                              "angle: " TC_OUTPUT_ROTATED "[4:5]\n"
                            : "boxes: " TC_OUTPUT_BOXES "\n",
          text);
    fputs("scores: " TC_OUTPUT_SCORES "\nclasses: " TC_OUTPUT_CLASSES "\n", text);
    fputs("count: " TC_OUTPUT_COUNT "\n", text);
    /* The nodes have applied the threshold already. */
    fprintf(text, "score_threshold: 0\nmax_detections: %" PRId64 "\n", rule->max_detections);
    if (fitted->class_count) fprintf(text, "class_count: %zu\n", fitted->class_count);
    if (rule->keypoints.given) fputs("keypoints: " TC_OUTPUT_KEYPOINTS "\n", text);
    if (!rule->masks.given) return;
    const tercel_port *masks = network->outputs[rule->masks.index];
    const bool cover_boxes =
        masks->rank >= 2 &&
        tc_masks_cover_boxes(preset, masks->shape[masks->rank - 2], masks->shape[masks->rank - 1],
                             preset->picture.sides);
    fprintf(text, "masks: " TC_OUTPUT_MASKS "\nmask_area: %s\n", cover_boxes ? "box" : "input");
}

/* A dictionary that reads alike as Python, which is how Ultralytics writes it, and as YAML. */
static void write_names(FILE *text, const tc_fitted_preset *fitted) {
    const char *before = "";
    fputc('{', text);
    for (size_t i = 0; i < fitted->label_count; i++) {
        if (!fitted->labels[i]) continue;
        fprintf(text, "%s%zu: \"", before, i);
        for (const unsigned char *c = (const unsigned char *)fitted->labels[i]; *c; c++)
            fprintf(text, *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
        fputc('"', text);
        before = ", ";
    }
    fputc('}', text);
}

/* The preset's text and then the names, each ended by a zero. The caller frees them. */
static tercel_status write_metadata(tercel_graph *graph, const tc_fitted_preset *fitted,
                                    const tc_preset *preset, char **texts) {
    const tercel_graph_info *network;
    TC_VISION_TRY(tercel_graph_describe(graph, &network));
    size_t size;
    FILE *text = open_memstream(texts, &size);
    if (!text) return TC_VISION_NO_MEMORY();
    write_preset(text, fitted, preset, network);
    fputc(0, text);
    write_names(text, fitted);
    const bool failed = ferror(text);
    return fclose(text) != 0 || failed ? TC_VISION_NO_MEMORY() : TERCEL_OK;
}

tercel_status tercel_graph_apply_preset(tercel_graph *graph, const tercel_detector_options *how,
                                        const float *score_threshold, const float *iou_threshold) {
    TC_VISION_REQUIRE_POINTER(graph);
    tercel_detector_options read;
    const tc_fitted_preset *fitted;
    TC_VISION_TRY(tc_read_struct("tercel_detector_options", how, &read, sizeof read));
    TC_VISION_TRY(tc_fit_preset(graph, read.preset, read.labels, NULL, &fitted));
    tc_preset preset = fitted->preset;
    char *texts = NULL;
    tercel_status status =
        tc_override_preset(&preset, score_threshold, iou_threshold, read.max_detections);
    if (status == TERCEL_OK) status = write_metadata(graph, fitted, &preset, &texts);
    if (status == TERCEL_OK) {
        const char *metadata[] = {TC_PRESET_KEY, texts, fitted->label_count ? "names" : NULL,
                                  texts + strlen(texts) + 1, NULL};
        status = tc_graph_add_pipeline(graph, &preset, score_threshold, iou_threshold, metadata);
    }
    free(texts);
    tc_fitted_preset_free(fitted);
    return status;
}
