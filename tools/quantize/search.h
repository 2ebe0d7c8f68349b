/* The work that runs the judge: finding the layers that must stay float, timing the result, and
 * finding the layer that harms a finished file. */
#pragma once

#include "tools/quantize/judge.h"
#include "tools/quantize/quantize.h"

/* search.c: leaves the layers and the ranges as the best candidate has them. Fills in the report's
 * `change` and `method`, and the reasons of the layers that stay float. */
tc_status tc_search(tc_quantization *q, const tc_judging *judge, tercel_quantize_report *report);

/* speed.c: fills in the report's times and precision, and `int8_share`. */
tc_status tc_time_candidate(const tc_judging *judge, const tc_document *candidate,
                            tercel_quantize_report *report);

/* harm.c */
tc_status tc_find_harm(const tc_judging *judge, const tc_document *quantized,
                       tercel_harm_report *report);
