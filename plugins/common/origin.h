/* What load passes can tell of a value before shapes are known. If `loop` is not NULL, the value
 * may also belong to that Loop's body, and is followed out of it. */
#pragma once

#include "engine/graph/graph.h"

/* TERCEL_UNDEFINED if that takes more than following the operators that keep an input's type. */
tercel_type tc_known_type(const tc_node *loop, const tc_value *value);

/* The earliest value that is sure to be the same: before captures, Identity, Slices of everything,
 * a Concat of one, and Casts that change nothing. NULL gives NULL. */
tc_value *tc_origin(const tc_node *loop, tc_value *value);
