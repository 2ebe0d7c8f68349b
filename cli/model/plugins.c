/* Loads the libraries that --plugin names. */
#include "cli/model/plugins.h"

#include "cli/base/claims.h"
#include "tercel/plugin.h"

tc_exit tc_flag_plugin(const char *text, void *field) {
    static tercel_registry *registry; /* it must outlive every model, so it is never freed */
    if (!registry) TC_NEED(tc_from_library(tercel_registry_create(NULL, &registry)));
    *(const tercel_registry **)field = registry;
    TC_NEED(tc_claim_input(text));
    return tc_from_library(tercel_registry_load(registry, text));
}
