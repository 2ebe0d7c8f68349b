/* RegexFullMatch. ONNX asks for RE2, whose patterns PCRE2 reads too. Its DFA matcher is used, which
 * like RE2 never backtracks, so no pattern takes exponential time. */
#include "engine/graph/attributes.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

typedef struct regex_params {
    const pcre2_code *code;
} regex_params;

static void *take_from_pool(size_t bytes, void *pool) {
    return tc_pool_uninitialized(pool, bytes, 1);
}

static void leave_in_pool(void *memory TC_UNUSED, void *pool TC_UNUSED) {}

static tc_status fail_with(int error, const char *subject) {
    if (error == PCRE2_ERROR_HEAP_FAILED || error == PCRE2_ERROR_NOMEMORY)
        return TERCEL_ERROR_MEMORY;
    PCRE2_UCHAR reason[256];
    pcre2_get_error_message(error, reason, sizeof reason);
    return TC_INVALID("%s: %s", subject, (const char *)reason);
}

static tc_status parse_regex(tc_parse *p, void *params) {
    const tc_strings patterns = tc_attribute_strings(p, "pattern");
    const tercel_string pattern = patterns.count ? patterns.items[0] : (tercel_string){"", 0};
    pcre2_general_context *memory =
        pcre2_general_context_create(take_from_pool, leave_in_pool, p->graph->pool);
    TC_TRY_MEMORY(memory);
    pcre2_compile_context *context = pcre2_compile_context_create(memory);
    TC_TRY_MEMORY(context);
    const uint32_t options = PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NO_AUTO_POSSESS;
    int error;
    PCRE2_SIZE offset;
    const pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size, options, &error, &offset, context);
    if (!code) return fail_with(error, "the pattern is malformed");
    uint32_t last_back_reference = 0;
    pcre2_pattern_info(code, PCRE2_INFO_BACKREFMAX, &last_back_reference);
    TC_REQUIRE(last_back_reference == 0, "the pattern has a back reference, which RE2 lacks");
    ((regex_params *)params)->code = code;
    return TERCEL_OK;
}

static tc_status infer_regex(const tc_call *call) {
    tc_set_output(call, 0, TERCEL_BOOL, call->inputs[0]->shape);
    return tc_expect_type(call->inputs[0], "X", TC_STRINGS);
}

typedef struct matcher {
    tc_pool *pool;
    const pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    int *workspace;
    size_t workspace_size;
} matcher;

static tc_status grow_workspace(matcher *m) {
    enum { FIRST_SIZE = 1024 };
    m->workspace_size = TC_MAX(4 * m->workspace_size, FIRST_SIZE);
    TC_NEW(m->workspace, m->pool, m->workspace_size);
    return TERCEL_OK;
}

static tc_status matches_whole(matcher *m, tercel_string text, bool *whole) {
    const PCRE2_SPTR subject = (PCRE2_SPTR)(text.size ? text.data : "");
    int result;
    while ((result = pcre2_dfa_match(m->code, subject, text.size, 0, PCRE2_ANCHORED, m->match,
                                     m->context, m->workspace, m->workspace_size)) ==
           PCRE2_ERROR_DFA_WSSIZE)
        TC_TRY(grow_workspace(m));
    if (result < PCRE2_ERROR_NOMATCH) return fail_with(result, "a string cannot be matched");
    /* The longest match comes first. */
    *whole = result >= 0 && pcre2_get_ovector_pointer(m->match)[1] == text.size;
    return TERCEL_OK;
}

static tc_status run_regex(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    pcre2_general_context *memory =
        pcre2_general_context_create(take_from_pool, leave_in_pool, call->scratch);
    TC_TRY_MEMORY(memory);
    matcher m = {.pool = call->scratch,
                 .code = ((const regex_params *)call->params)->code,
                 .match = pcre2_match_data_create(1, memory),
                 .context = pcre2_match_context_create(memory)};
    TC_TRY_MEMORY(m.match && m.context);
    TC_TRY(grow_workspace(&m));
    for (int64_t i = 0; i < tc_count(x); i++)
        TC_TRY(matches_whole(&m, ((const tercel_string *)x->data)[i],
                             (bool *)call->outputs[0]->data + i));
    return TERCEL_OK;
}

/* clang-format off */
TC_OPERATOR(ONNX, RegexFullMatch, .since = 20, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(regex_params), .parse = parse_regex, .infer = infer_regex, .run = run_regex);
/* clang-format on */
