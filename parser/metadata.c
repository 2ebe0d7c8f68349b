/* A document's metadata. */
#include "parser/parser.h"

#include <string.h>

const char *tc_find_metadata(const tc_document *document, const char *key) {
    for (size_t i = 0; i < document->metadata.count; i++)
        if (strcmp(document->metadata.items[i].key, key) == 0)
            return document->metadata.items[i].value;
    return NULL;
}

tc_status tc_set_metadata(tc_document *document, const char *key, const char *value) {
    tc_pool *pool = document->graph->pool;
    const tc_document old = *document;
    const tc_metadata entry = {tc_pool_format(pool, "%s", key), tc_pool_format(pool, "%s", value)};
    TC_TRY_MEMORY(entry.key);
    TC_TRY_MEMORY(entry.value);
    memset(&document->metadata, 0, sizeof document->metadata);
    for (size_t i = 0; i < old.metadata.count; i++)
        if (strcmp(old.metadata.items[i].key, key) != 0)
            TC_PUSH(pool, &document->metadata, old.metadata.items[i]);
    TC_PUSH(pool, &document->metadata, entry);
    return TERCEL_OK;
}
