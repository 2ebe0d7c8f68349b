/* Names to values, across nested graphs. */
#include "parser/scope.h"

/* Stands for a function's input that the call left out. */
static const char omitted;

tc_status tc_scope_alias(tc_scope *scope, const char *name, tc_value *value) {
    TC_REQUIRE(!tc_names_find(&scope->values, name), "the tensor '%s' is defined twice", name);
    return tc_names_set(&scope->values, &scope->reader->scratch, name,
                        value ? value : (void *)&omitted);
}

tc_status tc_scope_define(tc_scope *scope, const char *name, tc_value **value) {
    const char *kept = tc_pool_join(scope->reader->pool, scope->prefix, name);
    TC_TRY_MEMORY(kept);
    TC_TRY_MEMORY(*value = tc_value_create(scope->graph, kept));
    return tc_scope_alias(scope, name, *value);
}

static tc_status capture(tc_scope *scope, const char *name, tc_value *outer, tc_value **value) {
    TC_TRY_MEMORY(*value = tc_value_create(scope->graph, outer->name));
    TC_PUSH(scope->graph->pool, &scope->graph->inputs, *value);
    TC_PUSH(&scope->reader->scratch, &scope->captured, outer);
    scope->graph->capture_count++;
    return tc_scope_alias(scope, name, *value);
}

tc_status tc_scope_find(tc_scope *scope, const char *name, tc_value **value) {
    void *found = *name ? tc_names_find(&scope->values, name) : (void *)&omitted;
    *value = found == &omitted ? NULL : found;
    if (found) return TERCEL_OK;
    TC_REQUIRE(scope->outer, "the tensor '%s' is missing: no input, initializer or node gives it",
               name);
    tc_value *outer;
    TC_TRY(tc_scope_find(scope->outer, name, &outer));
    return outer ? capture(scope, name, outer, value) : TERCEL_OK;
}
