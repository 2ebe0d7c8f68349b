/* Reads the value of each kind of key. */
#include "vision/presets/settings.h"

#include <math.h>
#include <string.h>

#include "vision/text/scan.h"

enum { MOST_WORDS = 4, MOST_COUNT = 1 << 20, MOST_SIDE = 1 << 16, BRIGHTEST = 255 };

typedef enum kind { TEXT, WORD, TRUTH, COUNT, COUNTS, FRACTION, LEVELS, SIZE, FIELDS, NAMES } kind;

static const struct {
    const char *name;
    struct {
        kind kind;
        const char *words[MOST_WORDS + 1]; /* ends in NULL */
    } value;
} keys[TC_KEY_TOTAL] = {
#define VALUE(of, ...)                                                                             \
    {                                                                                              \
        .kind = of, .words = { __VA_ARGS__ }                                                       \
    }
#define KEY(key, spelling, ...)                                                                    \
    [TC_KEY_##key] = {.name = (spelling), .value = VALUE(__VA_ARGS__, NULL)},
#include "vision/presets/keys.def"
#undef KEY
};

const char *tc_key_name(tc_key key) {
    return keys[key].name;
}

static const char *list_keys(tc_arena *arena, tc_key first, tc_key last) {
    const char *list = "";
    for (tc_key key = first; key <= last; key++) list = tc_arena_join(arena, list, keys[key].name);
    return list;
}

tercel_status tc_find_key(tc_arena *arena, const tc_yaml *name, tc_key *key) {
    for (*key = 0; *key < TC_KEY_TOTAL; ++*key)
        if (strcmp(keys[*key].name, name->text) == 0) return TERCEL_OK;
    return TC_YAML_REFUSE(name, "unknown key '%.80s'; expected one of base, variants, %s",
                          name->text, list_keys(arena, 0, TC_KEY_TOTAL - 1));
}

void tc_blame_setting(const tc_setting *settings, tc_key key) {
    if (settings[key].in_columns) key = TC_KEY_COLUMNS;
    tc_set_last_error("%s: %s", keys[key].name, tercel_last_error());
    if (settings[key].line)
        tc_set_last_error("line %zu: %s", settings[key].line, tercel_last_error());
}

const char *tc_next_alternative(tc_arena *arena, const char **rest) {
    static const char separator[] = " or ";
    const char *start = *rest, *end = strstr(start, separator);
    *rest = end ? end + strlen(separator) : NULL;
    return end ? tc_arena_copy(arena, start, (size_t)(end - start)) : start;
}

static tercel_status refuse(const tc_yaml *node, const char *wanted) {
    if (node->text && *node->text)
        return TC_TEXT_REFUSE("expected %s, got '%.80s'", wanted, node->text);
    if (node->kind == TC_YAML_LIST)
        return TC_TEXT_REFUSE("expected %s, got a list of %zu", wanted, node->items.count);
    return TC_TEXT_REFUSE("expected %s, got %s", wanted, node->text ? "nothing" : "a mapping");
}

static bool is_word(const tc_yaml *node, const char *word) {
    return node->text && strcasecmp(node->text, word) == 0;
}

static tercel_status parse_word(tc_arena *arena, const char *const *words, tc_setting *s) {
    const char *known = "one of";
    for (int i = 0; words[i]; i++) {
        s->numbers[0] = i;
        if (is_word(s->node, words[i])) return TERCEL_OK;
        known = tc_arena_format(arena, "%s%s %s", known, i ? "," : "", words[i]);
    }
    return refuse(s->node, known);
}

static tercel_status parse_truth(tc_setting *s) {
    if (!s->node->text || !tc_is_truth(s->node->text, &s->given))
        return refuse(s->node, "true or false");
    s->denied = !s->given;
    return TERCEL_OK;
}

typedef struct range {
    double least, most;
    bool whole;
    size_t longest; /* list; 0 for a single number */
} range;

static tercel_status parse_numbers(tc_setting *s, range allowed, const char *wanted) {
    const bool list = s->node->kind == TC_YAML_LIST;
    s->count = list ? s->node->items.count : 1;
    if (list && (!s->count || s->count > allowed.longest)) return refuse(s->node, wanted);
    for (size_t i = 0; i < s->count; i++) {
        const tc_yaml *item = list ? tc_yaml_item(s->node, i) : s->node;
        const char *rest = item->text;
        double *number = &s->numbers[i];
        if (!rest || !tc_scan_number(&rest, number) || *rest || *number < allowed.least ||
            *number > allowed.most || (allowed.whole && *number != floor(*number)))
            return refuse(item, wanted);
    }
    return TERCEL_OK;
}

static tercel_status parse_levels(tc_key key, tc_setting *s) {
    static const char wanted[] = "a level of 0 to 255, or a list of three";
    TC_VISION_TRY(parse_numbers(s, (range){.most = BRIGHTEST, .longest = 3}, wanted));
    if (s->count == 2) return refuse(s->node, wanted);
    for (; s->count < 3; s->count++) s->numbers[s->count] = s->numbers[0];
    for (size_t i = 0; i < s->count; i++) {
        if (key == TC_KEY_STD && s->numbers[i] == 0) return TC_TEXT_REFUSE("it cannot be 0");
        if (s->numbers[i] > 0 && s->numbers[i] < 1)
            return TC_TEXT_REFUSE("%g suits levels of 0 to 1, but they run to 255 here; write %g",
                                  s->numbers[i], s->numbers[i] * BRIGHTEST);
    }
    return TERCEL_OK;
}

static bool is_side(const char **text, double *side) {
    int64_t whole = 0;
    const bool found = tc_scan_whole(text, &whole) && whole >= 1 && whole <= MOST_SIDE;
    *side = (double)whole;
    return found;
}

static tercel_status parse_size(tc_setting *s) {
    static const char wanted[] = "a side, WIDTHxHEIGHT or [height, width], of up to 65536 pixels";
    const char *rest = s->node->text;
    if (rest && strpbrk(rest, "xX")) {
        const bool valid = is_side(&rest, &s->numbers[TC_X]) && (*rest == 'x' || *rest == 'X') &&
                           (rest++, is_side(&rest, &s->numbers[TC_Y])) && !*rest;
        return valid ? TERCEL_OK : refuse(s->node, wanted);
    }
    const range sides = {.least = 1, .most = MOST_SIDE, .whole = true, .longest = 2};
    TC_VISION_TRY(parse_numbers(s, sides, wanted));
    const double height = s->numbers[0], width = s->numbers[s->count - 1];
    s->numbers[TC_X] = width;
    s->numbers[TC_Y] = height;
    return TERCEL_OK;
}

static tercel_status parse_fields(tc_arena *arena, tc_setting *s) {
    if (s->node->kind != TC_YAML_LIST || !s->node->items.count)
        return refuse(s->node, "a list such as [boxes, scores]");
    for (; s->count < s->node->items.count; s->count++) {
        const tc_yaml *item = tc_yaml_item(s->node, s->count);
        tc_key field = TC_KEY_BOXES;
        while (field <= TC_KEY_MASK_TERMS && !is_word(item, keys[field].name)) field++;
        if (field > TC_KEY_MASK_TERMS)
            return refuse(item, tc_arena_format(arena, "some of %s",
                                                list_keys(arena, TC_KEY_BOXES, TC_KEY_MASK_TERMS)));
        for (size_t i = 0; i < s->count; i++)
            if (s->numbers[i] == field) return TC_TEXT_REFUSE("'%s' is listed twice", item->text);
        s->numbers[s->count] = field;
    }
    return TERCEL_OK;
}

tercel_status tc_parse_setting(tc_arena *arena, tc_key key, const tc_yaml *node,
                               tc_setting *setting) {
    range counts = {.least = 1, .most = MOST_COUNT, .whole = true};
    const bool has_text = node->text && *node->text;
    *setting = (tc_setting){.given = !is_word(node, "none"), .node = node};
    if (!setting->given) return TERCEL_OK;
    switch (keys[key].value.kind) {
    case TEXT: return has_text ? TERCEL_OK : refuse(node, "text");
    case WORD: return parse_word(arena, keys[key].value.words, setting);
    case TRUTH: return parse_truth(setting);
    case COUNT: return parse_numbers(setting, counts, "a whole number from 1 to 1048576");
    case COUNTS:
        counts.longest = TC_MOST_NUMBERS;
        return parse_numbers(setting, counts, "a list of up to 8 whole numbers above 0");
    case FRACTION: return parse_numbers(setting, (range){.most = 1}, "a number from 0 to 1");
    case LEVELS: return parse_levels(key, setting);
    case SIZE: return parse_size(setting);
    case FIELDS: return parse_fields(arena, setting);
    case NAMES: break;
    }
    return has_text || node->items.count ? TERCEL_OK
                                         : refuse(node, "class names, coco, coco91 or a file");
}
