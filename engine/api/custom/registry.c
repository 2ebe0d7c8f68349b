/* A tercel_registry: the operators that the user has added, by hand or from a library. */
#include "engine/api/custom/call.h"
#include "engine/api/handles.h"

#include <dlfcn.h>
#include <string.h>

tercel_status tercel_registry_create(const tercel_allocator *allocator,
                                     tercel_registry **registry) {
    TC_REQUIRE_POINTER(registry);
    *registry = NULL;
    tc_pool *pool;
    const tc_settings *settings;
    const tercel_options options = {TERCEL_INIT(tercel_options), .allocator = allocator};
    TC_TRY(tc_settings_open(&options, tc_builtin_catalog(), &pool, &settings));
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

static tc_status complete_arity(const char *what, size_t least, size_t *most) {
    if (*most == 0) *most = least;
    TC_REQUIRE_ARGUMENT(least <= *most && *most <= TERCEL_MAX_OPERANDS,
                        "%zu to %zu %s is not a range within 0 to %d", least, *most, what,
                        TERCEL_MAX_OPERANDS);
    return TERCEL_OK;
}

static tc_status add_named(tercel_registry *registry, tercel_operator_spec spec) {
    if (!spec.domain || strcmp(spec.domain, "ai.onnx") == 0) spec.domain = "";
    spec.min_outputs = TC_MAX(spec.min_outputs, 1);
    TC_TRY(complete_arity("inputs", spec.min_inputs, &spec.max_inputs));
    TC_TRY(complete_arity("outputs", spec.min_outputs, &spec.max_outputs));
    TC_REQUIRE_ARGUMENT(spec.infer && spec.run_cpu, "it needs both infer and run_cpu");
    TC_REQUIRE_ARGUMENT(!tc_find_custom_op(registry, spec.domain, spec.name),
                        "the domain '%s' has it already", spec.domain);
    tc_pool *pool = registry->pool;
    TC_TRY_MEMORY(spec.domain = tc_pool_text(pool, spec.domain, strlen(spec.domain)));
    TC_TRY_MEMORY(spec.name = tc_pool_text(pool, spec.name, strlen(spec.name)));
    const char *name = tc_pool_format(pool, "custom.%s.%s", spec.domain, spec.name);
    const tercel_operator_spec *kept = tc_pool_copy(pool, &spec, 1, sizeof spec);
    tc_custom_op *custom;
    TC_TRY_MEMORY(name && kept);
    TC_NEW(custom, pool, 1);
    *custom =
        (tc_custom_op){.domain = spec.domain, .type = spec.name, .op = tc_op_from_spec(name, kept)};
    TC_PUSH(pool, &registry->operators, custom);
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
    const size_t before = registry->operators.count;
    const tc_status status = add_operators_of(registry, library);
    if (status != TERCEL_OK) registry->operators.count = before;
    dlclose(library);
    return status;
}

tercel_status tercel_registry_load(tercel_registry *registry, const char *path) {
    TC_REQUIRE_POINTER(registry);
    TC_REQUIRE_POINTER(path);
    TC_TRY_IN(load(registry, path), "plugin %s", path);
    return TERCEL_OK;
}
