/* Chooses a model's preset, fits it, and finds the names of the classes. */
#include "vision/presets/presets.h"

#include <stdlib.h>
#include <string.h>

#include "vision/presets/fitting.h"
#include "vision/text/labels.h"

#define HOW_TO_GIVE "with --preset, or with `preset` in C and Python"

typedef struct owner {
    tc_fitted_preset fitted;
    tc_arena arena;
} owner;

typedef enum origin { BUILT_IN, USERS_FILE, METADATA } origin;

typedef struct source {
    origin origin;
    const char *name, *text;
} source;

static source built_in(const char *name) {
    source found = {.origin = BUILT_IN, .name = name};
    found.text = tc_built_in_preset(&found.name);
    return found;
}

/* ---- Fitting ---- */

static const char *describe_model(const tc_fitting *f) {
    return tc_arena_format(f->arena, "The model takes %s, and gives %s",
                           tc_describe_ports(f, TC_INPUTS), tc_describe_ports(f, TC_OUTPUTS));
}

/* Adds what the preset expects and what the model has to the last error, which may be empty. */
static tercel_status refuse_misfit(const tc_fitting *f, const source *s) {
    const tc_setting *expects = &f->settings[TC_KEY_EXPECTS];
    const char *cause = tercel_last_error();
    return TC_TEXT_REFUSE(
        "the preset %s does not fit%s%s. %s%s", s->name, *cause ? ": " : "", cause,
        expects->given ? tc_arena_format(f->arena, "It expects %s. ", expects->node->text) : "",
        describe_model(f));
}

static tercel_status fit(tc_fitting *f, const source *s) {
    TC_VISION_TRY(tc_text_about(s->name, tc_read_preset(f, s->text, s->origin == BUILT_IN)));
    TC_VISION_TRY(tc_text_about(s->name, tc_reconcile_settings(f)));
    /* None of its variants has said where the boxes are. */
    if (!f->settings[TC_KEY_BOXES].given && f->settings[TC_KEY_EXPECTS].given) {
        tc_set_last_error("%s", "");
        return refuse_misfit(f, s);
    }
    tercel_status status = tc_fit_inputs(f);
    if (status == TERCEL_OK) status = tc_fit_outputs(f);
    return status == TERCEL_OK ? status : refuse_misfit(f, s);
}

/* ---- Choosing ---- */

static tercel_status weigh(const tc_fitting *f, const source *s, tc_evidence *evidence) {
    const tc_yaml *root = NULL;
    TC_VISION_TRY(tc_yaml_parse(f->arena, (tercel_string){s->text, strlen(s->text)}, &root));
    const tc_yaml *conditions = tc_yaml_find(root, "recognize");
    *evidence = TC_NO_MATCH;
    return conditions ? tc_test_conditions(f, conditions, evidence) : TERCEL_OK;
}

static tercel_status refuse_doubt(const tc_fitting *f) {
    const char *candidates = "";
    for (size_t i = 0; tercel_preset_name(i); i++) {
        tc_fitting trial = *f;
        const source s = built_in(tercel_preset_name(i));
        if (fit(&trial, &s) == TERCEL_OK) candidates = tc_arena_join(f->arena, candidates, s.name);
    }
    if (!*candidates)
        return TC_TEXT_REFUSE("no built-in preset (%s) fits. %s. If it is a detector, describe it "
                              "in a preset file and give that " HOW_TO_GIVE,
                              tc_list_built_in_presets(f->arena), describe_model(f));
    return TC_TEXT_REFUSE("%s. These presets fit its shapes: %s. Give its maker's, or a preset "
                          "file, " HOW_TO_GIVE,
                          tc_has_plugin_outputs(f)
                              ? "the model ends in an NMS plugin, which does not show how its "
                                "pictures are prepared"
                              : "the model does not show for certain which preset it needs",
                          candidates);
}

static tercel_status recognize(const tc_fitting *f, source *chosen) {
    tc_evidence best = TC_NO_MATCH;
    bool tied = false;
    for (size_t i = 0; tercel_preset_name(i); i++) {
        const source s = built_in(tercel_preset_name(i));
        tc_evidence evidence = TC_NO_MATCH;
        TC_VISION_TRY(weigh(f, &s, &evidence));
        if (evidence < best) continue;
        tied = evidence == best;
        best = evidence;
        *chosen = s;
    }
    return tied ? refuse_doubt(f) : TERCEL_OK;
}

static tercel_status choose(const tc_fitting *f, const char *preset, const tercel_options *options,
                            source *chosen) {
    if (!preset || strcmp(preset, "auto") == 0) {
        *chosen = (source){.origin = METADATA,
                           .name = TC_PRESET_KEY,
                           .text = tercel_graph_metadata(f->graph, TC_PRESET_KEY)};
        return chosen->text ? TERCEL_OK : recognize(f, chosen);
    }
    *chosen = built_in(preset);
    if (chosen->text) return TERCEL_OK;
    *chosen =
        (source){.origin = USERS_FILE, .name = tc_arena_copy(f->arena, preset, strlen(preset))};
    const tercel_status status =
        tc_read_text(f->arena, preset, "the preset", options, &chosen->text);
    if (status != TERCEL_ERROR_IO || strpbrk(preset, "/.")) return status;
    return TC_TEXT_REFUSE("unknown preset '%.80s'; expected a preset file, or one of %s", preset,
                          tc_list_built_in_presets(f->arena));
}

/* ---- Class names ---- */

/* A file of names lies beside the preset's file. A model's own preset may read none. */
static tercel_status read_names(const tc_fitting *f, const source *s, tc_key key,
                                const tercel_options *options, tc_class_names *labels) {
    const tc_yaml *node = f->settings[key].node;
    if (!node->text) return tc_text_about(s->name, tc_class_names_from_yaml(node, labels));
    if (tc_is_built_in_names(node->text)) return tc_class_names_built_in(node->text, labels);
    const char *slash = *node->text == '/' ? NULL : strrchr(s->name, '/');
    const char *path = tc_arena_format(f->arena, "%.*s%s", slash ? (int)(slash + 1 - s->name) : 0,
                                       s->name, node->text);
    const tercel_status status = s->origin == USERS_FILE
                                     ? tc_class_names_read(path, options, labels)
                                     : TC_TEXT_REFUSE("a model's metadata cannot name a file");
    if (status != TERCEL_OK) tc_blame_setting(f->settings, key);
    return tc_text_about(s->name, status);
}

static tercel_status read_model_names(const tc_fitting *f, const tercel_options *options,
                                      tc_class_names *labels) {
    const char *text = tercel_graph_metadata(f->graph, "names");
    if (!text || tc_class_names_parse(text, labels) == TERCEL_OK) return TERCEL_OK;
    TC_VISION_TRY(tc_arena_check(f->arena, TERCEL_OK));
    labels->names = (tc_items){0};
    tc_text_warn(options, tc_arena_format(f->arena, "ignoring the model's 'names' metadata: %s",
                                          tercel_last_error()));
    return TERCEL_OK;
}

/* `labels` comes with the model's own names, if it has any. */
static tercel_status choose_names(const tc_fitting *f, const source *s, const char *path,
                                  const tercel_options *options, tc_class_names *labels) {
    const bool overridden = path || f->settings[TC_KEY_NAMES].given;
    if (overridden) labels->names = (tc_items){0};
    if (path) return tc_class_names_read(path, options, labels);
    if (overridden) return read_names(f, s, TC_KEY_NAMES, options, labels);
    if (labels->names.count || !f->settings[TC_KEY_DEFAULT_NAMES].given) return TERCEL_OK;
    TC_VISION_TRY(read_names(f, s, TC_KEY_DEFAULT_NAMES, options, labels));
    if (labels->names.count != f->class_count) labels->names = (tc_items){0};
    return TERCEL_OK;
}

/* ---- The whole ---- */

static tercel_status fill(owner *made, tercel_graph *graph, const char *preset, const char *path,
                          const tercel_options *options) {
    tc_fitting f = {.arena = &made->arena, .graph = graph};
    tc_class_names labels = {.arena = f.arena};
    source chosen = {0};
    TC_VISION_TRY(tercel_graph_describe(graph, &f.model));
    TC_VISION_TRY(read_model_names(&f, path ? NULL : options, &labels));
    f.named_classes = labels.names.count;
    TC_VISION_TRY(choose(&f, preset, options, &chosen));
    TC_VISION_TRY(fit(&f, &chosen));
    TC_VISION_TRY(choose_names(&f, &chosen, path, options, &labels));
    made->fitted = (tc_fitted_preset){.name = chosen.name,
                                      .preset = f.preset,
                                      .class_count = f.class_count,
                                      .label_count = labels.names.count,
                                      .labels = (const char *const *)labels.names.items};
    return TERCEL_OK;
}

tercel_status tc_fit_preset(tercel_graph *graph, const char *preset, const char *labels,
                            const tercel_options *options, const tc_fitted_preset **fitted) {
    tercel_options ours = {0};
    *fitted = NULL;
    if (options) TC_VISION_TRY(tc_read_struct("tercel_options", options, &ours, sizeof ours));
    owner *made = calloc(1, sizeof *made);
    if (!made) return TC_VISION_NO_MEMORY();
    const tercel_status status =
        tc_arena_check(&made->arena, fill(made, graph, preset, labels, &ours));
    if (status == TERCEL_OK)
        *fitted = &made->fitted;
    else
        tc_fitted_preset_free(&made->fitted);
    return status;
}

void tc_fitted_preset_free(const tc_fitted_preset *fitted) {
    owner *made = (owner *)fitted;
    if (made) tc_arena_free(&made->arena);
    free(made);
}
