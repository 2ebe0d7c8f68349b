/* Reads a preset file into settings: its base, then its own keys, then the first of its variants
 * that suits the model. The other variants are checked, and not applied. */
#include "vision/presets/fitting.h"

#include <string.h>

typedef struct layer {
    const tc_yaml *map;
    bool built_in, is_variant, applies;
} layer;

static tercel_status parse_text(const tc_fitting *f, const char *text, const tc_yaml **node) {
    return tc_yaml_parse(f->arena, (tercel_string){text, strlen(text)}, node);
}

/* `path` is a key of the metadata or, after a dot, a key of the JSON or YAML that it holds. */
static tercel_status find_metadata(const tc_fitting *f, const char *path, const tc_yaml **node) {
    const char *text = tercel_graph_metadata(f->graph, path), *dot = strrchr(path, '.');
    if (text) return parse_text(f, text, node);
    if (dot)
        text = tercel_graph_metadata(f->graph, tc_arena_copy(f->arena, path, (size_t)(dot - path)));
    if (!text) return TERCEL_OK;
    TC_VISION_TRY(parse_text(f, text, node));
    *node = tc_yaml_find(*node, dot + 1);
    return TERCEL_OK;
}

/* "$imgsz or 640" is the model's metadata of that name, or else what follows. */
static tercel_status parse_from_metadata(const tc_fitting *f, tc_key key, const char *reference,
                                         tc_setting *setting) {
    const char *fallback = reference;
    const char *path = tc_next_alternative(f->arena, &fallback);
    const char *subject = tc_arena_format(f->arena, "the model's metadata '%.80s'", path);
    const tc_yaml *node = NULL;
    TC_VISION_TRY(tc_text_about(subject, find_metadata(f, path, &node)));
    /* A model must not choose which file is read. */
    if (node && node->text && (key == TC_KEY_NAMES || key == TC_KEY_DEFAULT_NAMES))
        return TC_TEXT_REFUSE("%s is not a list of names", subject);
    if (node) return tc_text_about(subject, tc_parse_setting(f->arena, key, node, setting));
    if (!fallback) return TC_TEXT_REFUSE("the model has no metadata '%.80s'", path);
    TC_VISION_TRY(parse_text(f, fallback, &node));
    return tc_parse_setting(f->arena, key, node, setting);
}

static tercel_status read_key(tc_fitting *f, const layer *l, const tc_yaml *name,
                              const tc_yaml *value) {
    tc_key key = 0;
    TC_VISION_TRY(tc_find_key(f->arena, name, &key));
    const bool from_metadata = value->text && *value->text == '$';
    if (from_metadata && !l->applies) return TERCEL_OK;
    tc_setting setting = {0};
    const tercel_status status = from_metadata
                                     ? parse_from_metadata(f, key, value->text + 1, &setting)
                                     : tc_parse_setting(f->arena, key, value, &setting);
    setting.layer = f->layers;
    setting.line = l->built_in ? 0 : name->line;
    if (l->applies || status != TERCEL_OK) f->settings[key] = setting;
    if (status != TERCEL_OK) tc_blame_setting(f->settings, key);
    return status;
}

static bool is_structure(const layer *l, const char *key) {
    if (strcmp(key, "variants") == 0) return true;
    if (l->is_variant) return strcmp(key, "when") == 0;
    return strcmp(key, "base") == 0 || strcmp(key, "recognize") == 0;
}

static tercel_status read_layer(tc_fitting *f, const layer *l);

static tercel_status read_variants(tc_fitting *f, const layer *outer, const tc_yaml *variants) {
    if (variants->kind != TC_YAML_LIST)
        return TC_YAML_REFUSE(variants, "variants: expected a list, each entry starting with '-'");
    bool open = outer->applies;
    for (size_t i = 0; i < variants->items.count; i++) {
        const tc_yaml *map = tc_yaml_item(variants, i), *when = tc_yaml_find(map, "when");
        tc_evidence evidence = TC_BY_SIGNATURE;
        if (when) TC_VISION_TRY(tc_test_conditions(f, when, &evidence));
        if (!when && i + 1 < variants->items.count)
            return TC_YAML_REFUSE(map, "only the last variant may lack 'when'");
        const layer variant = {.map = map,
                               .built_in = outer->built_in,
                               .is_variant = true,
                               .applies = open && evidence != TC_NO_MATCH};
        TC_VISION_TRY(read_layer(f, &variant));
        open &= !variant.applies;
    }
    return TERCEL_OK;
}

static tercel_status read_layer(tc_fitting *f, const layer *l) {
    if (l->map->kind != TC_YAML_MAP)
        return TC_YAML_REFUSE(l->map, "expected keys and values, such as 'base: yolox'");
    f->layers++;
    for (size_t i = 0; i < l->map->items.count; i += 2) {
        const tc_yaml *name = tc_yaml_item(l->map, i);
        if (!is_structure(l, name->text))
            TC_VISION_TRY(read_key(f, l, name, tc_yaml_item(l->map, i + 1)));
    }
    const tc_yaml *variants = tc_yaml_find(l->map, "variants");
    return variants ? read_variants(f, l, variants) : TERCEL_OK;
}

static tercel_status read_base(tc_fitting *f, const tc_yaml *base) {
    const char *name = base->text ? base->text : "";
    const char *text = tc_built_in_preset(&name);
    if (text) return tc_read_preset(f, text, true);
    return TC_YAML_REFUSE(base, "base: expected one of %s, got '%.80s'",
                          tc_list_built_in_presets(f->arena), name);
}

tercel_status tc_read_preset(tc_fitting *f, const char *text, bool built_in) {
    layer top = {.built_in = built_in, .applies = true};
    TC_VISION_TRY(parse_text(f, text, &top.map));
    const tc_yaml *base = tc_yaml_find(top.map, "base");
    if (base) TC_VISION_TRY(read_base(f, base));
    return read_layer(f, &top);
}
