/* Builds the tree from libyaml's events, since its own loader has no limit on depth. */
#include "vision/text/yaml.h"

#include <jansson.h>
#include <string.h>
#include <yaml.h>

enum { MAX_DEPTH = 16, NODE_WEIGHT = 16, SPARE_WEIGHT = 8 << 20 };

typedef struct builder {
    tc_arena *arena;
    tercel_string bytes;
    yaml_parser_t parser;
    yaml_event_t event;
    tc_items anchored;
    json_t *anchors; /* the index in `anchored`, by name */
    size_t alias_budget;
} builder;

static size_t line_at(tercel_string bytes, size_t offset) {
    size_t line = 1;
    for (size_t i = 0; i < offset && i < bytes.size; i++) line += bytes.data[i] == '\n';
    return line;
}

/* Faults that cannot be seen in an editor. */
static void add_hint(const builder *b) {
    static const char pasted[] = ":\xc2\xa0";
    const yaml_parser_t *parser = &b->parser;
    const char *space = memmem(b->bytes.data, b->bytes.size, pasted, strlen(pasted));
    if (parser->buffer.pointer < parser->buffer.last && *parser->buffer.pointer == '\t')
        tc_set_last_error("%s; indent with spaces, not tabs", tercel_last_error());
    else if (space)
        tc_set_last_error("%s; line %zu has a no-break space after a colon", tercel_last_error(),
                          line_at(b->bytes, (size_t)(space - b->bytes.data)));
}

static tercel_status refuse_syntax(const builder *b) {
    const yaml_parser_t *parser = &b->parser;
    if (parser->error == YAML_MEMORY_ERROR) return TC_VISION_NO_MEMORY();
    if (parser->error == YAML_READER_ERROR)
        return TC_TEXT_REFUSE("line %zu: %s; save the file as UTF-8 text",
                              line_at(b->bytes, parser->problem_offset), parser->problem);
    tc_set_last_error("line %zu: %s", parser->problem_mark.line + 1, parser->problem);
    if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        tc_set_last_error("%s, %s from line %zu", tercel_last_error(), parser->context,
                          parser->context_mark.line + 1);
    add_hint(b);
    return TERCEL_ERROR_ARGUMENT;
}

static tercel_status advance(builder *b) {
    yaml_event_delete(&b->event);
    return yaml_parser_parse(&b->parser, &b->event) ? TERCEL_OK : refuse_syntax(b);
}

static size_t current_line(const builder *b) {
    return b->event.start_mark.line + 1;
}

static tercel_status add_node(builder *b, tc_yaml_kind kind, const yaml_char_t *anchor,
                              tc_yaml **node) {
    *node = tc_arena_take(b->arena, 1, sizeof **node);
    if (!*node) return TC_VISION_NO_MEMORY();
    **node = (tc_yaml){.kind = kind, .line = current_line(b)};
    if (!anchor) return TERCEL_OK;
    json_t *index = json_integer((json_int_t)b->anchored.count);
    b->arena->exhausted |=
        json_object_set_new_nocheck(b->anchors, (const char *)anchor, index) != 0;
    tc_items_add(b->arena, &b->anchored, *node);
    return tc_arena_check(b->arena, TERCEL_OK);
}

static tercel_status follow_alias(builder *b, const tc_yaml **node) {
    const char *name = (const char *)b->event.data.alias.anchor;
    const json_t *index = json_object_get(b->anchors, name);
    if (!index)
        return TC_TEXT_REFUSE("line %zu: no anchor &%s comes before this", current_line(b), name);
    *node = b->anchored.items[json_integer_value(index)];
    if (!(*node)->weight)
        return TC_TEXT_REFUSE("line %zu: *%s contains itself", current_line(b), name);
    if (__builtin_sub_overflow(b->alias_budget, (*node)->weight, &b->alias_budget))
        return TC_TEXT_REFUSE("line %zu: aliases expand to far more than the file holds",
                              current_line(b));
    return TERCEL_OK;
}

static tercel_status read_text(builder *b, tc_yaml *node) {
    const char *text = (const char *)b->event.data.scalar.value;
    const size_t length = b->event.data.scalar.length;
    if (strlen(text) != length) return TC_YAML_REFUSE(node, "text cannot hold a zero byte");
    const bool null = b->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                      (strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
    node->text = null ? "" : tc_arena_copy(b->arena, text, length);
    node->weight = NODE_WEIGHT + length;
    return TERCEL_OK;
}

static bool is_new(tc_arena *arena, json_t *seen, const tc_yaml *key) {
    if (json_object_get(seen, key->text)) return false;
    arena->exhausted |= json_object_set_new_nocheck(seen, key->text, json_true()) != 0;
    return true;
}

static tercel_status merge(tc_arena *arena, tc_yaml *map, const tc_yaml *from, json_t *seen) {
    if (from->kind != TC_YAML_MAP) return TC_YAML_REFUSE(map, "only mappings can be merged by <<");
    for (size_t i = 0; i < from->items.count; i += 2) {
        if (!is_new(arena, seen, from->items.items[i])) continue;
        tc_items_add(arena, &map->items, from->items.items[i]);
        tc_items_add(arena, &map->items, from->items.items[i + 1]);
    }
    return TERCEL_OK;
}

/* Checks the keys, and replaces `<<` by the pairs that the map does not have already. */
static tercel_status check_keys(tc_arena *arena, tc_yaml *map, json_t *seen) {
    const tc_yaml *merged = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < map->items.count; i += 2) {
        const tc_yaml *key = map->items.items[i], *value = map->items.items[i + 1];
        if (key->kind != TC_YAML_TEXT) return TC_YAML_REFUSE(key, "a key must be text");
        if (!is_new(arena, seen, key)) return TC_YAML_REFUSE(key, "'%s' is given twice", key->text);
        if (strcmp(key->text, "<<") == 0) {
            merged = value;
        } else {
            map->items.items[kept++] = key;
            map->items.items[kept++] = value;
        }
    }
    map->items.count = kept;
    if (merged && merged->kind != TC_YAML_LIST) return merge(arena, map, merged, seen);
    for (size_t i = 0; merged && i < merged->items.count; i++)
        TC_VISION_TRY(merge(arena, map, merged->items.items[i], seen));
    return TERCEL_OK;
}

static tercel_status read_node(builder *b, int depth, const tc_yaml **node);

static tercel_status read_items(builder *b, int depth, tc_yaml *node) {
    if (depth == MAX_DEPTH) return TC_YAML_REFUSE(node, "nested more than %d deep", MAX_DEPTH);
    size_t weight = NODE_WEIGHT;
    TC_VISION_TRY(advance(b));
    while (b->event.type != YAML_SEQUENCE_END_EVENT && b->event.type != YAML_MAPPING_END_EVENT) {
        const tc_yaml *item = NULL;
        TC_VISION_TRY(read_node(b, depth + 1, &item));
        tc_items_add(b->arena, &node->items, item);
        TC_VISION_TRY(tc_arena_check(b->arena, TERCEL_OK));
        weight += item->weight;
        TC_VISION_TRY(advance(b));
    }
    node->weight = weight;
    if (node->kind == TC_YAML_LIST) return TERCEL_OK;
    json_t *seen = json_object();
    if (!seen) return TC_VISION_NO_MEMORY();
    const tercel_status status = check_keys(b->arena, node, seen);
    json_decref(seen);
    return status;
}

/* From the node's first event to its last. */
static tercel_status read_node(builder *b, int depth, const tc_yaml **node) {
    if (b->event.type == YAML_ALIAS_EVENT) return follow_alias(b, node);
    tc_yaml *added = NULL;
    if (b->event.type == YAML_SCALAR_EVENT)
        TC_VISION_TRY(add_node(b, TC_YAML_TEXT, b->event.data.scalar.anchor, &added));
    else if (b->event.type == YAML_MAPPING_START_EVENT)
        TC_VISION_TRY(add_node(b, TC_YAML_MAP, b->event.data.mapping_start.anchor, &added));
    else
        TC_VISION_TRY(add_node(b, TC_YAML_LIST, b->event.data.sequence_start.anchor, &added));
    *node = added;
    return added->kind == TC_YAML_TEXT ? read_text(b, added) : read_items(b, depth, added);
}

static tercel_status read_stream(builder *b, const tc_yaml **root) {
    *root = NULL;
    while (b->event.type != YAML_STREAM_END_EVENT) {
        TC_VISION_TRY(advance(b));
        if (b->event.type != YAML_DOCUMENT_START_EVENT) continue;
        if (*root)
            return TC_TEXT_REFUSE("line %zu: a second document begins here", current_line(b));
        TC_VISION_TRY(advance(b));
        TC_VISION_TRY(read_node(b, 0, root));
    }
    return *root ? TERCEL_OK : TC_TEXT_REFUSE("line 1: it is empty");
}

tercel_status tc_yaml_parse(tc_arena *arena, tercel_string bytes, const tc_yaml **root) {
    builder b = {
        .arena = arena, .bytes = bytes, .alias_budget = SPARE_WEIGHT + NODE_WEIGHT * bytes.size};
    if (!yaml_parser_initialize(&b.parser)) return TC_VISION_NO_MEMORY();
    yaml_parser_set_input_string(&b.parser, (const yaml_char_t *)(bytes.size ? bytes.data : ""),
                                 bytes.size);
    b.anchors = json_object();
    const tercel_status status = b.anchors ? read_stream(&b, root) : TC_VISION_NO_MEMORY();
    yaml_event_delete(&b.event);
    yaml_parser_delete(&b.parser);
    json_decref(b.anchors);
    return tc_arena_check(arena, status);
}

const tc_yaml *tc_yaml_find(const tc_yaml *node, const char *key) {
    for (size_t i = 0; node->kind == TC_YAML_MAP && i < node->items.count; i += 2)
        if (strcmp(tc_yaml_item(node, i)->text, key) == 0) return tc_yaml_item(node, i + 1);
    return NULL;
}
