/* The operators and passes of this build. */
#ifndef TERCEL_ENGINE_API_LISTS_CATALOG_H
#define TERCEL_ENGINE_API_LISTS_CATALOG_H

#include "engine/graph/catalog.h"

const tc_catalog *tc_builtin_catalog(void);

#endif
