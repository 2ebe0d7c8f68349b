#include "engine/graph/op.h"

TC_OPERATOR(PRIM, PasteMasks, .inputs = {1, TC_MANY}, .outputs = {1, TC_MANY});
