/* The keys of a preset and their values, before they are held against a model's ports. */
#pragma once

#include "internal/preset.h"
#include "vision/text/yaml.h"

typedef enum tc_key {
#define KEY(name, ...) TC_KEY_##name,
#include "vision/presets/keys.def"
#undef KEY
    TC_KEY_TOTAL
} tc_key;

enum { TC_MOST_NUMBERS = TC_MOST_GRIDS };

/* All zeros if no file has the key. */
typedef struct tc_setting {
    bool given;  /* not for "none" or "false" */
    bool denied; /* for "false" */
    int layer;   /* counts the mappings that were applied; a later one overrides an earlier */
    size_t line; /* in the user's file, or 0 if it comes from a built-in preset */
    const tc_yaml *node;
    bool in_columns; /* a field that `columns` places, and that has no node */
    /* A word is its place among the key's words, and a field in a list is its key. Levels are
     * always three numbers, and a size is a width and a height. */
    size_t count;
    double numbers[TC_MOST_NUMBERS];
} tc_setting;

const char *tc_key_name(tc_key key);
tercel_status tc_find_key(tc_arena *arena, const tc_yaml *name, tc_key *key);

/* Fills in `given`, `node` and the numbers. The message has neither line nor key. */
tercel_status tc_parse_setting(tc_arena *arena, tc_key key, const tc_yaml *node,
                               tc_setting *setting);

/* Takes the first of "a or b or c" off `*rest`, which is NULL after the last. */
const char *tc_next_alternative(tc_arena *arena, const char **rest);

static inline double tc_setting_or(const tc_setting *setting, double fallback) {
    return setting->given ? setting->numbers[0] : fallback;
}

/* A setting's first number as a whole one, which is 0 if it is not given. */
static inline int tc_setting_whole(const tc_setting *setting) {
    return (int)tc_setting_or(setting, 0);
}

/* Puts the key, and its line if it is the user's, in front of the last error. */
void tc_blame_setting(const tc_setting *settings, tc_key key);

#define TC_REFUSE_KEY(settings, key, ...)                                                          \
    (tc_set_last_error(__VA_ARGS__), tc_blame_setting(settings, key), TERCEL_ERROR_ARGUMENT)
