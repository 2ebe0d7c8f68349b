/* Builds the tree from libyaml's events, since its own loader has no limit on depth. */
#include "cli/suite/yaml.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "cli/base/text.h"

enum { MAX_DEPTH = 16, NODE_WEIGHT = 16, SPARE_WEIGHT = 8 << 20 };

typedef struct builder {
    tc_bytes bytes;
    yaml_parser_t parser;
    yaml_event_t event;
    tc_list *nodes;
    json_t *anchors; /* the index in `nodes`, by name */
    size_t alias_budget;
} builder;

void tc_yaml_free(void *node) {
    free(((tc_yaml *)node)->text);
    tc_list_clear(&((tc_yaml *)node)->items, NULL);
    free(node);
}

static size_t line_at(tc_bytes bytes, size_t offset) {
    size_t line = 1;
    for (size_t i = 0; i < offset && i < bytes.size; i++) line += bytes.data[i] == '\n';
    return line;
}

/* Faults that cannot be seen in an editor. */
static void add_hint(const builder *b) {
    static const char pasted[] = ":\xc2\xa0";
    const yaml_parser_t *parser = &b->parser;
    const unsigned char *space = memmem(b->bytes.data, b->bytes.size, pasted, strlen(pasted));
    if (parser->buffer.pointer < parser->buffer.last && *parser->buffer.pointer == '\t')
        tc_set_problem("%s; indent with spaces, not tabs", tc_problem());
    else if (space)
        tc_set_problem("%s; line %zu has a no-break space after a colon", tc_problem(),
                       line_at(b->bytes, (size_t)(space - b->bytes.data)));
}

static tc_exit refuse_syntax(const builder *b) {
    const yaml_parser_t *parser = &b->parser;
    if (parser->error == YAML_MEMORY_ERROR) return TC_STOP(TC_EXIT_DEVICE, "out of memory");
    if (parser->error == YAML_READER_ERROR)
        return TC_REFUSE("line %zu: %s; save the file as UTF-8 text",
                         line_at(b->bytes, parser->problem_offset), parser->problem);
    tc_set_problem("line %zu: %s", parser->problem_mark.line + 1, parser->problem);
    if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        tc_set_problem("%s, %s from line %zu", tc_problem(), parser->context,
                       parser->context_mark.line + 1);
    add_hint(b);
    return TC_EXIT_BAD_INPUT;
}

static tc_exit advance(builder *b) {
    yaml_event_delete(&b->event);
    return yaml_parser_parse(&b->parser, &b->event) ? TC_EXIT_OK : refuse_syntax(b);
}

static size_t current_line(const builder *b) {
    return b->event.start_mark.line + 1;
}

static tc_yaml *add_node(builder *b, tc_yaml_kind kind, const yaml_char_t *anchor) {
    tc_yaml *node = tc_zeroed(1, sizeof *node);
    *node = (tc_yaml){kind, current_line(b)};
    if (anchor)
        json_object_set_new_nocheck(b->anchors, (const char *)anchor,
                                    json_integer((json_int_t)b->nodes->count));
    tc_list_add(b->nodes, node);
    return node;
}

static tc_exit follow_alias(builder *b, tc_yaml **node) {
    const char *name = (const char *)b->event.data.alias.anchor;
    const json_t *index = json_object_get(b->anchors, name);
    if (!index)
        return TC_REFUSE("line %zu: no anchor &%s comes before this", current_line(b), name);
    *node = b->nodes->items[json_integer_value(index)];
    if (!(*node)->weight) return TC_REFUSE("line %zu: *%s contains itself", current_line(b), name);
    if (__builtin_sub_overflow(b->alias_budget, (*node)->weight, &b->alias_budget))
        return TC_REFUSE("line %zu: aliases expand to far more than the file holds",
                         current_line(b));
    return TC_EXIT_OK;
}

static tc_exit read_text(builder *b, tc_yaml **node) {
    const char *text = (const char *)b->event.data.scalar.value;
    const size_t length = b->event.data.scalar.length;
    *node = add_node(b, TC_YAML_TEXT, b->event.data.scalar.anchor);
    if (strlen(text) != length) return TC_REFUSE_AT(*node, "text cannot hold a zero byte");
    const bool null = b->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                      (strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
    (*node)->text = tc_text_copy(null ? "" : text);
    (*node)->weight = NODE_WEIGHT + length;
    return TC_EXIT_OK;
}

static bool is_new(json_t *seen, const tc_yaml *key) {
    if (json_object_get(seen, key->text)) return false;
    json_object_set_new_nocheck(seen, key->text, json_true());
    return true;
}

static tc_exit merge(tc_yaml *map, const tc_yaml *from, json_t *seen) {
    if (from->kind != TC_YAML_MAP) return TC_REFUSE_AT(map, "only mappings can be merged by <<");
    for (size_t i = 0; i < from->items.count; i += 2) {
        if (!is_new(seen, from->items.items[i])) continue;
        tc_list_add(&map->items, from->items.items[i]);
        tc_list_add(&map->items, from->items.items[i + 1]);
    }
    return TC_EXIT_OK;
}

/* Checks the keys, and replaces `<<` by the pairs that the map does not have already. */
static tc_exit check_keys(tc_yaml *map, json_t *seen) {
    const tc_yaml *merged = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < map->items.count; i += 2) {
        tc_yaml *key = map->items.items[i], *value = map->items.items[i + 1];
        if (key->kind != TC_YAML_TEXT) return TC_REFUSE_AT(key, "a key must be text");
        if (!is_new(seen, key)) return TC_REFUSE_AT(key, "'%s' is given twice", key->text);
        if (strcmp(key->text, "<<") == 0) {
            merged = value;
        } else {
            map->items.items[kept++] = key;
            map->items.items[kept++] = value;
        }
    }
    map->items.count = kept;
    if (merged && merged->kind != TC_YAML_LIST) return merge(map, merged, seen);
    for (size_t i = 0; merged && i < merged->items.count; i++)
        TC_NEED(merge(map, merged->items.items[i], seen));
    return TC_EXIT_OK;
}

static tc_exit read_node(builder *b, int depth, tc_yaml **node);

static tc_exit read_items(builder *b, int depth, tc_yaml *node) {
    if (depth == MAX_DEPTH) return TC_REFUSE_AT(node, "nested more than %d deep", MAX_DEPTH);
    size_t weight = NODE_WEIGHT;
    TC_NEED(advance(b));
    while (b->event.type != YAML_SEQUENCE_END_EVENT && b->event.type != YAML_MAPPING_END_EVENT) {
        tc_yaml *item = NULL;
        TC_NEED(read_node(b, depth + 1, &item));
        tc_list_add(&node->items, item);
        weight += item->weight;
        TC_NEED(advance(b));
    }
    node->weight = weight;
    if (node->kind == TC_YAML_LIST) return TC_EXIT_OK;
    json_t *seen = tc_or_exit(json_object());
    const tc_exit status = check_keys(node, seen);
    json_decref(seen);
    return status;
}

/* From the node's first event to its last. */
static tc_exit read_node(builder *b, int depth, tc_yaml **node) {
    if (b->event.type == YAML_ALIAS_EVENT) return follow_alias(b, node);
    if (b->event.type == YAML_SCALAR_EVENT) return read_text(b, node);
    *node = b->event.type == YAML_MAPPING_START_EVENT
                ? add_node(b, TC_YAML_MAP, b->event.data.mapping_start.anchor)
                : add_node(b, TC_YAML_LIST, b->event.data.sequence_start.anchor);
    return read_items(b, depth, *node);
}

static tc_exit read_stream(builder *b) {
    tc_yaml *root = NULL;
    while (b->event.type != YAML_STREAM_END_EVENT) {
        TC_NEED(advance(b));
        if (b->event.type != YAML_DOCUMENT_START_EVENT) continue;
        if (root) return TC_REFUSE("line %zu: a second document begins here", current_line(b));
        TC_NEED(advance(b));
        TC_NEED(read_node(b, 0, &root));
    }
    return root ? TC_EXIT_OK : TC_REFUSE("line 1: it is empty");
}

tc_exit tc_yaml_parse(tc_bytes bytes, tc_list *nodes) {
    builder b = {bytes, .nodes = nodes, .anchors = tc_or_exit(json_object()),
                 .alias_budget = SPARE_WEIGHT + NODE_WEIGHT * bytes.size};
    tc_or_exit(yaml_parser_initialize(&b.parser) ? &b : NULL);
    yaml_parser_set_input_string(&b.parser, bytes.size ? bytes.data : (yaml_char_t *)"",
                                 bytes.size);
    const tc_exit status = read_stream(&b);
    yaml_event_delete(&b.event);
    yaml_parser_delete(&b.parser);
    json_decref(b.anchors);
    return status;
}
