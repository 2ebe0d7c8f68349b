/* Tercel's other libraries, which the core opens only when a model needs them. */
#ifndef TERCEL_ENGINE_BASE_SIBLING_H
#define TERCEL_ENGINE_BASE_SIBLING_H

/* dlopen() of the file of that name beside this code, or else of the system's. It stays loaded. */
void *tc_open_sibling(const char *name);

#endif
