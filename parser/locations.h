/* Which files a model's external data may come from. A model is not trusted, and must not be able
 * to read just any file into a tensor. */
#pragma once

#include "engine/base/status.h"

/* Before any file is looked for, so that a message cannot tell what exists elsewhere. */
tc_status tc_check_location(const char *location);

/* Follows all links, and refuses a file that the model may not read. `folder` is the model's as it
 * was named, with a slash at its end, and `model` is the model's path free of links. `resolved` has
 * room for PATH_MAX. */
tc_status tc_resolve_location(const char *folder, const char *model, const char *location,
                              char *resolved);
