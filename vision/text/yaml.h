/* A YAML document as a tree that remembers its lines. Aliases and `<<` merges are resolved, and
 * neither they nor nesting can make the tree much larger than the text. */
#pragma once

#include "vision/text/text.h"

typedef enum tc_yaml_kind { TC_YAML_TEXT, TC_YAML_LIST, TC_YAML_MAP } tc_yaml_kind;

typedef struct tc_yaml {
    tc_yaml_kind kind;
    size_t line;
    const char *text; /* of a scalar, whatever its type; "" for a null */
    tc_items items; /* of tc_yaml. A map's keys, which are distinct texts, alternate with values */
    size_t weight;  /* roughly its bytes with every alias expanded; 0 until it is complete */
} tc_yaml;

#define TC_YAML_REFUSE(node, format, ...)                                                          \
    TC_TEXT_REFUSE("line %zu: " format, (node)->line, ##__VA_ARGS__)

/* The tree lies in the arena. A failure's message starts with the line. */
TERCEL_API tercel_status tc_yaml_parse(tc_arena *arena, tercel_string bytes, const tc_yaml **root);

static inline const tc_yaml *tc_yaml_item(const tc_yaml *node, size_t index) {
    return node->items.items[index];
}

/* NULL if `node` is not a mapping, or lacks the key. */
TERCEL_API const tc_yaml *tc_yaml_find(const tc_yaml *node, const char *key);
