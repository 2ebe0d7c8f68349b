/* A YAML document as a tree that remembers its lines. Aliases and `<<` merges are resolved, and
 * neither they nor nesting can make the tree much larger than the text. */
#pragma once

#include "cli/base/file.h"
#include "cli/base/memory.h"

typedef enum tc_yaml_kind { TC_YAML_TEXT, TC_YAML_LIST, TC_YAML_MAP } tc_yaml_kind;

typedef struct tc_yaml {
    tc_yaml_kind kind;
    size_t line;
    char *text;    /* of a scalar, whatever its type; "" for a null */
    tc_list items; /* of tc_yaml. A map's keys, which are distinct texts, alternate with values */
    size_t weight; /* roughly its bytes with every alias expanded; 0 until it is complete */
} tc_yaml;

#define TC_REFUSE_AT(node, format, ...) TC_REFUSE("line %zu: " format, (node)->line, ##__VA_ARGS__)

/* Every node goes into `nodes`, the root first. Clear it with tc_yaml_free(), even on failure. */
tc_exit tc_yaml_parse(tc_bytes bytes, tc_list *nodes);

/* Takes one tc_yaml; untyped to suit tc_list_clear(). */
void tc_yaml_free(void *node);
