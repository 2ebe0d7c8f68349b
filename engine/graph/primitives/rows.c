/* Shape rules of fused primitives. */
#include "engine/graph/op.h"

TC_OPERATOR(PRIM, Rows, .inputs = {1, 1}, .outputs = {1, 1}, .infer = tc_infer_like_input);
