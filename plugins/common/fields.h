/* Attributes as TensorRT hands them to a plugin: a number, a list or a tensor all give their first
 * element. Failures are remembered in `p`, as with the standard attributes. */
#pragma once

#include "engine/graph/attributes.h"

/* Element `index` of a list, which must lie in [least, most]. */
int32_t tc_field_item(tc_parse *p, const char *name, size_t index, int32_t fallback, int32_t least,
                      int32_t most);
int32_t tc_field_int(tc_parse *p, const char *name, int32_t fallback, int32_t least, int32_t most);
bool tc_field_flag(tc_parse *p, const char *name, bool fallback);
float tc_field_float(tc_parse *p, const char *name, float fallback);

/* Refuses a `plugin_version` past `newest`, whose inputs or attributes may mean something else. */
tc_status tc_check_plugin_version(tc_parse *p, int newest);
