#include "engine/graph/op.h"

TC_OPERATOR(PRIM, RoiAlignLevels, .inputs = {1, TC_MANY}, .outputs = {1, TC_MANY});
