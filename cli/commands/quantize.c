/* tercel quantize: calibrates a model on a folder of inputs, and saves it as int8 QDQ. */
#include <stdlib.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/commands/commands.h"
#include "cli/quantize/calibrate.h"
#include "cli/quantize/samples.h"
#include "cli/quantize/summary.h"

typedef struct quantize_settings {
    const char *calibration, *output, *method, *preset;
    tc_amount percentile;
    tc_list excluded;
    bool json;
    tc_input_settings inputs;
    tc_engine_settings engine;
} quantize_settings;

#define FIELD(name) offsetof(quantize_settings, name)

static const tc_flag flags[] = {
    {"calibration", "DIR", tc_flag_text, FIELD(calibration),
     "typical pictures or tensor files, in subfolders too"},
    {"output", "FILE", tc_flag_text, FIELD(output), "where the quantized model goes"},
    {"preset", "NAME", tc_flag_text, FIELD(preset),
     "prepare pictures as detect does (default: as the model shows)"},
    {"method", "minmax|percentile|entropy", tc_flag_text, FIELD(method),
     "how ranges are chosen (minmax)"},
    {"percentile", "P", tc_flag_amount, FIELD(percentile),
     "for that method, which it implies (99.999)"},
    {"exclude", "NODE", tc_flag_repeated, FIELD(excluded),
     "leave these layers float; * and ? match; repeatable"},
    {"json", NULL, tc_flag_switch, FIELD(json), "print the report as JSON"},
    {0},
};

static const char *const method_names[] = {[TERCEL_CALIBRATION_MINMAX] = "minmax",
                                           [TERCEL_CALIBRATION_PERCENTILE] = "percentile",
                                           [TERCEL_CALIBRATION_ENTROPY] = "entropy"};

static tercel_calibration chosen_method(const quantize_settings *s) {
    for (size_t i = 0; s->method && i < TC_LENGTH(method_names); i++)
        if (strcmp(s->method, method_names[i]) == 0) return (tercel_calibration)i;
    return s->percentile.given ? TERCEL_CALIBRATION_PERCENTILE : TERCEL_CALIBRATION_MINMAX;
}

static tc_exit finish(const quantize_settings *s, tercel_graph *graph, tercel_quantizer *quantizer,
                      tc_quantize_summary *summary) {
    TC_NEED(tc_from_library(tercel_quantizer_finish(quantizer, &summary->report)));
    TC_NEED(tc_save_graph(graph, s->output));
    tc_print_quantize_summary(summary, s->json);
    return TC_EXIT_OK;
}

static tc_exit quantize_graph(const quantize_settings *s, tercel_graph *graph,
                              size_t skipped_files) {
    const tercel_quantize_options how = {
        TERCEL_INIT(tercel_quantize_options), .method = chosen_method(s),
        .percentile = s->percentile.value,
        .excluded_nodes = {(const char *const *)s->excluded.items, s->excluded.count}};
    tc_quantize_summary summary = {.output = s->output,
                                   .method = method_names[how.method],
                                   .samples = s->inputs.files.count,
                                   .skipped_files = skipped_files};
    tc_engine_options engine;
    tc_read_engine_options(&s->engine, &engine);
    tercel_quantizer *quantizer = NULL;
    TC_NEED(tc_from_library(tercel_quantizer_create(graph, &engine.options, &how, &quantizer)));
    tc_exit status = tc_calibrate(&(tc_calibration){.graph = graph,
                                                    .model = tercel_quantizer_model(quantizer),
                                                    .inputs = &s->inputs,
                                                    .engine = &s->engine,
                                                    .preset = s->preset});
    if (status == TC_EXIT_OK) status = finish(s, graph, quantizer, &summary);
    tercel_quantizer_free(quantizer);
    return status;
}

static tc_exit quantize_file(quantize_settings *s, const char *path) {
    if (!s->calibration || !s->output)
        return TC_REFUSE("quantize needs --calibration DIR and --output FILE");
    if (s->percentile.given && s->percentile.value == 0)
        return TC_REFUSE("--percentile must be above 0");
    size_t skipped_files = 0;
    TC_NEED(tc_find_samples(s->calibration, &s->inputs.files, &skipped_files));
    TC_NEED(tc_claim_output(s->output));
    tercel_graph *graph = NULL;
    TC_NEED(tc_load_graph(path, &s->engine, &graph));
    const tc_exit status = quantize_graph(s, graph, skipped_files);
    tercel_graph_free(graph);
    return status;
}

static tc_exit quantize_main(char **arguments) {
    quantize_settings s = {0};
    const tc_flag_group groups[] = {{"Options", flags, &s},
                                    {"Inputs", tc_input_flags, &s.inputs},
                                    {"Pictures", tc_picture_flags, &s.inputs.pictures},
                                    {"Engine", tc_engine_flags, &s.engine},
                                    {0}};
    tc_list operands = {0};
    tc_exit status = tc_parse_flags(&tc_quantize_command, groups, arguments, &operands);
    if (status == TC_EXIT_OK && operands.count > 1)
        status = TC_REFUSE("quantize takes one model; '%s' is extra", (char *)operands.items[1]);
    if (status == TC_EXIT_OK) status = quantize_file(&s, operands.items[0]);
    tc_list_clear(&s.inputs.files, free);
    tc_input_settings_free(&s.inputs);
    tc_list_clear(&s.excluded, NULL);
    tc_list_clear(&operands, NULL);
    return status;
}

const tc_command tc_quantize_command = {
    .name = "quantize",
    .operands = "MODEL",
    .summary = "Calibrate a model on a folder of inputs, and save it as int8",
    .examples = "  tercel quantize detector.onnx --calibration photos --output int8.onnx\n"
                "  tercel quantize detector.onnx --calibration photos --mean 127 --std 128 \\\n"
                "      --method entropy --exclude '/head/*' --output int8.onnx\n",
    .main = quantize_main,
};
