/* What operators with broadcast operands share: their shape rule, and the old `axis` attribute. */
#pragma once

#include "engine/graph/attributes.h"

/* Gives output 0 this type and the shape to which all inputs broadcast. */
tc_status tc_infer_broadcast(const tc_call *call, tercel_type type);

/* Checks that every input is present, and that all have one type, which is among `classes`. */
tc_status tc_expect_operands(const tc_call *call, unsigned classes);

/* Before opset 7, the second operand lined up with the first at an axis rather than at the end. A
 * node that does so is not pointwise, so these `parse` functions turn it into one that reshapes
 * the operand and then applies the modern operator. They need these parameters. */
typedef struct tc_legacy_broadcast {
    const tc_op *modern;
    int64_t axis;
    bool if_it_fits; /* only for a vector as long as that axis */
} tc_legacy_broadcast;

tc_status tc_parse_legacy_axis(tc_parse *p, void *params);
/* For PRelu, whose slope ran along the channels. */
tc_status tc_parse_legacy_channels(tc_parse *p, void *params);
