/* Tercel's other libraries, which the core opens only when a model needs them. */
#pragma once

/* dlopen() of the file of that name beside this code, or else of the system's. It stays loaded. */
void *tc_open_sibling(const char *name);
