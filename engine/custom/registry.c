/* A tercel_registry: the operators that the user has added, by hand or from a library. */
#include "engine/api/handles.h"
#include "engine/custom/call.h"

#include <dlfcn.h>
#include <string.h>

typedef struct entry {
    tercel_operator_spec spec;
    tc_op op;
} entry;

struct tercel_registry {
    tc_pool *pool; /* holds everything, itself included */
    TC_LIST(entry *) entries;
};

const tc_op *tc_find_custom_op(const tercel_registry *registry, const char *domain,
                               const char *op_type) {
    for (size_t i = 0; registry && i < registry->entries.count; i++) {
        const entry *e = registry->entries.items[i];
        if (strcmp(e->spec.name, op_type) == 0 && strcmp(e->spec.domain, domain) == 0)
            return &e->op;
    }
    return NULL;
}

tercel_status tercel_registry_create(const tercel_allocator *allocator,
                                     tercel_registry **registry) {
    TC_REQUIRE_POINTER(registry);
    *registry = NULL;
    tc_pool *pool;
    const tc_settings *settings;
    const tercel_options options = {TERCEL_INIT(tercel_options), .allocator = allocator};
    TC_TRY(tc_settings_open(&options, &pool, &settings));
    *registry = tc_pool_copy(pool, &(tercel_registry){pool}, 1, sizeof **registry);
    if (*registry) return TERCEL_OK;
    tc_pool_free(pool);
    return TERCEL_ERROR_MEMORY;
}

void tercel_registry_free(tercel_registry *registry) {
    if (registry) tc_root_release(registry->pool);
}

tc_status tc_keep_registry(tc_pool *holder, const tercel_registry *registry) {
    return registry ? tc_root_keep(holder, registry->pool) : TERCEL_OK;
}

static tc_status settle_arity(const char *what, size_t least, size_t *most) {
    if (*most == 0) *most = least;
    TC_REQUIRE_ARGUMENT(least <= *most && *most <= TERCEL_MAX_OPERANDS,
                        "%zu to %zu %s is not a range within 0 to %d", least, *most, what,
                        TERCEL_MAX_OPERANDS);
    return TERCEL_OK;
}

static tc_status add_named(tercel_registry *registry, tercel_operator_spec spec) {
    if (!spec.domain || strcmp(spec.domain, "ai.onnx") == 0) spec.domain = "";
    spec.min_outputs = TC_MAX(spec.min_outputs, 1);
    TC_TRY(settle_arity("inputs", spec.min_inputs, &spec.max_inputs));
    TC_TRY(settle_arity("outputs", spec.min_outputs, &spec.max_outputs));
    TC_REQUIRE_ARGUMENT(spec.infer && spec.run_cpu, "it needs both infer and run_cpu");
    TC_REQUIRE_ARGUMENT(!tc_find_custom_op(registry, spec.domain, spec.name),
                        "the domain '%s' has it already", spec.domain);
    tc_pool *pool = registry->pool;
    TC_TRY_MEMORY(spec.domain = tc_pool_text(pool, spec.domain, strlen(spec.domain)));
    TC_TRY_MEMORY(spec.name = tc_pool_text(pool, spec.name, strlen(spec.name)));
    /* The prefix keeps passes, which know operators by name, from taking it for a built-in one. */
    const char *name = tc_pool_format(pool, "custom.%s.%s", spec.domain, spec.name);
    TC_TRY_MEMORY(name);
    entry *e;
    TC_NEW(e, pool, 1);
    e->spec = spec;
    e->op = tc_custom_op(name, &e->spec);
    TC_PUSH(pool, &registry->entries, e);
    return TERCEL_OK;
}

tercel_status tercel_registry_add(tercel_registry *registry, const tercel_operator_spec *spec) {
    TC_REQUIRE_POINTER(registry);
    TC_REQUIRE_POINTER(spec);
    tercel_operator_spec ours;
    TC_TRY(tc_read_sized("tercel_operator_spec", spec, &ours, sizeof ours));
    TC_REQUIRE_ARGUMENT(ours.name && *ours.name, "an operator needs a name");
    TC_TRY_IN(add_named(registry, ours), "operator '%s'", ours.name);
    return TERCEL_OK;
}

static tc_status add_operators_of(tercel_registry *registry, void *library) {
    __typeof__(tercel_plugin_operator) *operator_at = dlsym(library, "tercel_plugin_operator");
    TC_REQUIRE_ARGUMENT(operator_at, "it does not define tercel_plugin_operator");
    const tercel_operator_spec *spec;
    for (size_t i = 0; (spec = operator_at(i)); i++) TC_TRY(tercel_registry_add(registry, spec));
    return TERCEL_OK;
}

static tc_status load(tercel_registry *registry, const char *path) {
    /* Without a slash, dlopen would search the system's folders. */
    const char *file = strchr(path, '/') ? path : tc_pool_format(registry->pool, "./%s", path);
    TC_TRY_MEMORY(file);
    /* Never unloaded: it may hold a CUDA runtime, which does not survive that. */
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) return TC_FAIL(TERCEL_ERROR_IO, "it cannot be loaded (%s)", dlerror());
    const size_t before = registry->entries.count;
    const tc_status status = add_operators_of(registry, library);
    if (status != TERCEL_OK) registry->entries.count = before;
    dlclose(library);
    return status;
}

tercel_status tercel_registry_load(tercel_registry *registry, const char *path) {
    TC_REQUIRE_POINTER(registry);
    TC_REQUIRE_POINTER(path);
    TC_TRY_IN(load(registry, path), "plugin %s", path);
    return TERCEL_OK;
}
