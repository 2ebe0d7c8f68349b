/* Reads a text as a preset, which it fits to three models, and as class names. A preset that fits
 * must point only at ports and columns that the model has. */
#include "tests/fuzz/text.h"
#include "vision/presets/presets.h"

#include <string.h>
#include <unistd.h>

static void check_field(const tercel_graph_info *model, const tc_output_rule *rule,
                        const tc_field *field) {
    if (!field->given) return;
    FUZZ_CHECK(field->output < model->output_count, "no such output");
    const tercel_port *port = model->outputs[field->output];
    if (port->rank != (rule->unbatched ? 2 : 3)) return;
    const int64_t columns = port->shape[port->rank - (rule->transposed ? 2 : 1)];
    FUZZ_CHECK(columns < 0 ||
                   (0 <= field->first && field->first < field->end && field->end <= columns),
               "no such columns");
}

static void check(tercel_graph *graph, const tc_fitted_preset *fitted) {
    const tercel_graph_info *model = NULL;
    FUZZ_CHECK(tercel_graph_describe(graph, &model) == TERCEL_OK, tercel_last_error());
    const tc_output_rule *rule = &fitted->preset.outputs;
    const tc_field *fields[] = {&rule->boxes, &rule->scores,    &rule->classes,   &rule->objectness,
                                &rule->angle, &rule->keypoints, &rule->mask_terms};
    FUZZ_CHECK(rule->boxes.given && rule->scores.given, "an incomplete preset");
    FUZZ_CHECK(fitted->preset.picture.input < model->input_count, "no such input");
    FUZZ_CHECK(rule->masks.index < model->output_count && rule->count.index < model->output_count,
               "no such output");
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) check_field(model, rule, fields[i]);
    for (size_t i = 0; i < fitted->label_count; i++)
        if (fitted->labels[i]) fuzz_touch(fitted->labels[i], strlen(fitted->labels[i]));
}

static void fit(tercel_graph *graph, const char *preset, const char *labels) {
    const tc_fitted_preset *fitted = NULL;
    if (tc_fit_preset(graph, preset, labels, NULL, &fitted) == TERCEL_OK) check(graph, fitted);
    tc_fitted_preset_free(fitted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const models[] = {
        ROOT "/tests/models/exports/torchvision-tiny-mask-rcnn.onnx",
        ROOT "/tests/models/exports/tf2onnx-detector.onnx", ROOT "/examples/demo/detector.onnx"};
    static tercel_graph *graphs[sizeof models / sizeof *models];
    /* Not in /proc/self/fd, where "names: 0" beside it would wait for standard input. */
    char path[] = P_tmpdir "/tercel-preset-XXXXXX";
    const int file = mkstemp(path);
    FUZZ_CHECK(write(file, data, size) == (ssize_t)size, "cannot write the input");
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        FUZZ_CHECK(graphs[i] || tercel_graph_load(models[i], NULL, &graphs[i]) == TERCEL_OK,
                   tercel_last_error());
        fit(graphs[i], path, NULL);
    }
    fit(graphs[0], "torchvision", path);
    unlink(path);
    return close(file);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    static const char *const words[] = {
        "base",    "boxes",  "scores", "classes", "columns",    "keypoints", "mask_terms", "angle",
        "masks",   "count",  "none",   "true",    "transposed", "unbatched", "variants",   "when",
        "outputs", "layout", "hwc",    "yolox",   "0[1:-1]",    "0[-4:]",    "1 or 2",     "$names",
        "[]",      "{}",     "~",      "&a [1]",  "*a",         "_",         NULL};
    fuzz_seed(seed);
    return fuzz_mutate_text(data, size, room, words);
}
