/* The presets in this folder's YAML files, which the build embeds. */
#include "vision/presets/fitting.h"

#include <strings.h>

static const struct {
    const char *name, *text;
} presets[] = {
#include "built_in_presets.inc"
};

const char *tercel_preset_name(size_t index) {
    return index < sizeof presets / sizeof *presets ? presets[index].name : NULL;
}

const char *tc_built_in_preset(const char **name) {
    for (size_t i = 0; tercel_preset_name(i); i++) {
        if (strcasecmp(*name, presets[i].name) != 0) continue;
        *name = presets[i].name;
        return presets[i].text;
    }
    return NULL;
}

const char *tc_list_built_in_presets(tc_arena *arena) {
    const char *list = "";
    for (size_t i = 0; tercel_preset_name(i); i++)
        list = tc_arena_join(arena, list, presets[i].name);
    return list;
}
