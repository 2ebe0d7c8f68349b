/* Shape rules of fused primitives. */
#include "engine/graph/op.h"

TC_OPERATOR(PRIM, Attention, .inputs = {1, 1}, .outputs = {1, 1}, .infer = tc_infer_like_input);
TC_OPERATOR(PRIM, DeformableAttention, .inputs = {1, 1}, .outputs = {1, 1},
            .infer = tc_infer_like_input);
