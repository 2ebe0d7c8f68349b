/* A linked list, whose entries are complete before they are linked. */
#include "engine/passes/name_set.h"

#include <string.h>

bool tc_name_set_has(const tc_name_set *set, const char *name) {
    for (const tc_listed_name *listed = set->first; listed; listed = listed->next)
        if (strcmp(listed->name, name) == 0) return true;
    return set->has_all;
}

tc_status tc_name_set_add(tc_name_set *set, const char *name) {
    if (tc_name_set_has(set, name)) return TERCEL_OK;
    tc_listed_name *added, *_Atomic *end = &set->first;
    TC_NEW(added, &set->pool, 1);
    TC_TRY_MEMORY(added->name = tc_pool_text(&set->pool, name, strlen(name)));
    while (*end) end = &(*end)->next;
    *end = added;
    return TERCEL_OK;
}
