/* StringConcat, StringSplit and StringNormalizer. Text is UTF-8, and other bytes are kept. */
#include "engine/ops/math/broadcast.h"
#include "engine/ops/math/walk.h"
#include "engine/ops/sequence/values.h"
#include "engine/ops/text/lookup.h"

#include <string.h>
#include <utf8proc.h>

static tercel_string *strings_of(const tc_tensor *tensor) {
    return tensor->data;
}

static tercel_string after(tercel_string text, size_t bytes) {
    return (tercel_string){text.data + bytes, text.size - bytes};
}

/* Returns the size of the first character of a text that is not empty. A stray byte gives -1. */
static size_t first_character(tercel_string text, int32_t *character) {
    const utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)text.data, (utf8proc_ssize_t)text.size, character);
    return size > 0 ? (size_t)size : 1;
}

static tc_status infer_concat(const tc_call *call) {
    TC_TRY(tc_expect_operands(call, TC_STRINGS));
    return tc_infer_broadcast(call, TERCEL_STRING);
}

static tc_status run_concat(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *y = call->inputs[1], *z = call->outputs[0];
    size_t total = 0;
    for (tc_walk w = TC_WALK(&z->shape, x, y); !w.done; tc_walk_next(&w)) {
        const tercel_string head = strings_of(x)[w.at[0]], tail = strings_of(y)[w.at[1]];
        total += head.size + tail.size;
        TC_TRY(tc_tensor_check(&(tc_tensor){TERCEL_UINT8, TC_SHAPE((int64_t)total)},
                               call->settings->limits->tensor_bytes));
        char *text = tc_pool_uninitialized(call->payload, head.size + tail.size, 1);
        TC_TRY_MEMORY(text);
        if (head.size) memcpy(text, head.data, head.size);
        if (tail.size) memcpy(text + head.size, tail.data, tail.size);
        strings_of(z)[w.position] = (tercel_string){text, head.size + tail.size};
    }
    return TERCEL_OK;
}

typedef struct split_params {
    tercel_string delimiter; /* empty for runs of white space */
    int64_t most_splits;
} split_params;

static tc_status parse_split(tc_parse *p, void *params) {
    split_params *split = params;
    const tc_strings delimiter = tc_attribute_strings(p, "delimiter");
    if (delimiter.count) split->delimiter = delimiter.items[0];
    split->most_splits = tc_attribute_int(p, "maxsplit", -1);
    return TERCEL_OK;
}

static bool is_space(int32_t character) {
    if (character < 0) return false;
    const utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || category == UTF8PROC_CATEGORY_ZS ||
           category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

/* The bytes at the start of the text that are white space, or that are not. */
static size_t run_length(tercel_string text, bool of_space) {
    size_t length = 0;
    while (length < text.size) {
        int32_t character;
        const size_t size = first_character(after(text, length), &character);
        if (is_space(character) != of_space) break;
        length += size;
    }
    return length;
}

static size_t trimmed_size(tercel_string text) {
    size_t end = 0;
    for (size_t at = 0; at < text.size; at = end + run_length(after(text, end), true))
        end = at + run_length(after(text, at), false);
    return end;
}

/* Counts the parts, and stores them unless `parts` is NULL. An empty text has none. */
static int64_t split_text(const split_params *split, tercel_string text, tercel_string *parts) {
    const tercel_string delimiter = split->delimiter;
    if (text.size && !delimiter.size) {
        text = after(text, run_length(text, true));
        text.size = trimmed_size(text);
    }
    if (text.size == 0) return 0;
    for (int64_t count = 0;; count++) {
        size_t size = text.size;
        if (count != split->most_splits && delimiter.size) {
            const char *found = memmem(text.data, text.size, delimiter.data, delimiter.size);
            if (found) size = (size_t)(found - text.data);
        } else if (count != split->most_splits) {
            size = run_length(text, false);
        }
        if (parts) parts[count] = (tercel_string){text.data, size};
        if (size == text.size) return count + 1;
        text = after(text, size);
        text = after(text, delimiter.size ? delimiter.size : run_length(text, true));
    }
}

static tc_status run_split(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_type(x, "X", TC_STRINGS));
    int64_t widest = 0;
    for (int64_t i = 0; i < tc_count(x); i++) {
        const int64_t count = split_text(call->params, strings_of(x)[i], NULL);
        widest = TC_MAX(widest, count);
    }
    tc_shape shape = x->shape;
    TC_TRY(tc_shape_append(&shape, widest));
    TC_TRY(tc_make_output(call, 0, TERCEL_STRING, shape));
    if (tc_output(call, 1)) TC_TRY(tc_make_output(call, 1, TERCEL_INT64, x->shape));
    for (int64_t i = 0; i < tc_count(x); i++) {
        tercel_string *parts = strings_of(call->outputs[0]) + i * widest;
        const int64_t count = split_text(call->params, strings_of(x)[i], parts);
        for (int64_t k = count; k < widest; k++) parts[k] = (tercel_string){"", 0};
        if (tc_output(call, 1)) tc_set_integer(call->outputs[1], i, count);
    }
    return TERCEL_OK;
}

/* NULL leaves the case as it is. */
typedef int32_t case_rule(int32_t character);

typedef struct normalizer_params {
    case_rule *for_output, *for_stopwords;
    tc_lookup stopwords;
} normalizer_params;

static tc_status change_case(tc_pool *pool, case_rule *rule, tercel_string *text) {
    enum { MOST_BYTES_OF_A_CHARACTER = 4 };
    if (!rule) return TERCEL_OK;
    uint8_t *changed = tc_pool_uninitialized(pool, text->size, MOST_BYTES_OF_A_CHARACTER);
    TC_TRY_MEMORY(changed);
    size_t size = 0;
    for (tercel_string rest = *text; rest.size;) {
        int32_t character;
        const size_t taken = first_character(rest, &character);
        if (character < 0)
            changed[size++] = (uint8_t)*rest.data;
        else
            size += (size_t)utf8proc_encode_char(rule(character), changed + size);
        rest = after(rest, taken);
    }
    *text = (tercel_string){(const char *)changed, size};
    return TERCEL_OK;
}

static tc_status stopword_key(tc_pool *pool, const normalizer_params *normalizer,
                              tercel_string word, tc_digest *key) {
    TC_TRY(change_case(pool, normalizer->for_stopwords, &word));
    *key = (tc_digest){0};
    tc_digest_add(key, word.data, word.size);
    return TERCEL_OK;
}

/* Case follows Unicode's default rules, whatever the `locale` attribute says. */
static tc_status parse_normalizer(tc_parse *p, void *params) {
    static case_rule *const rules[] = {NULL, utf8proc_tolower, utf8proc_toupper};
    normalizer_params *normalizer = params;
    TC_IGNORE_ATTRIBUTES(p, "locale"); /* case follows Unicode's default rules */
    normalizer->for_output =
        rules[tc_attribute_choice(p, "case_change_action", TC_CHOICES("NONE", "LOWER", "UPPER"))];
    if (!tc_attribute_flag(p, "is_case_sensitive", false))
        normalizer->for_stopwords = utf8proc_tolower;
    const tc_strings words = tc_attribute_strings(p, "stopwords");
    TC_TRY(tc_lookup_create(p->graph->pool, words.count, &normalizer->stopwords));
    for (size_t i = 0; i < words.count; i++) {
        tc_digest key;
        TC_TRY(stopword_key(p->graph->pool, normalizer, words.items[i], &key));
        tc_lookup_set(&normalizer->stopwords, key, (int64_t)i);
    }
    return TERCEL_OK;
}

static tc_status run_normalizer(const tc_call *call) {
    const normalizer_params *normalizer = call->params;
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_type(x, "X", TC_STRINGS));
    TC_REQUIRE(x->shape.rank == 1 || (x->shape.rank == 2 && x->shape.dims[0] == 1),
               "X must have shape [C] or [1,C], but is %s", TC_TENSOR_TEXT(x));
    tercel_string *kept;
    TC_NEW(kept, call->scratch, tc_count(x) + 1);
    kept[0] = (tercel_string){"", 0};
    int64_t count = 0;
    for (int64_t i = 0; i < tc_count(x); i++) {
        tc_digest key;
        TC_TRY(stopword_key(call->scratch, normalizer, strings_of(x)[i], &key));
        if (tc_lookup_find(&normalizer->stopwords, key) >= 0) continue;
        kept[count] = strings_of(x)[i];
        TC_TRY(change_case(call->payload, normalizer->for_output, &kept[count++]));
    }
    tc_tensor y = {TERCEL_STRING, x->shape, kept};
    y.shape.dims[y.shape.rank - 1] = TC_MAX(count, 1);
    return tc_copy_to_output(call, 0, &y);
}

/* clang-format off */
TC_OPERATOR(ONNX, StringConcat, .since = 20, .inputs = {2, 2}, .outputs = {1, 1}, .infer = infer_concat, .run = run_concat);
TC_OPERATOR(ONNX, StringSplit, .since = 20, .inputs = {1, 1}, .outputs = {1, 2}, .params_size = sizeof(split_params), .parse = parse_split, .run = run_split);
TC_OPERATOR(ONNX, StringNormalizer, .since = 10, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(normalizer_params), .parse = parse_normalizer, .run = run_normalizer);
/* clang-format on */
