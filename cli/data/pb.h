/* The .pb files of ONNX's test layout. */
#pragma once

#include "cli/base/file.h"
#include "cli/data/array.h"

/* A tensor, sequence or optional. The bytes do not say which, so `port` decides; NULL: a tensor. */
tc_exit tc_pb_decode(tc_bytes bytes, const tercel_port *port, tc_array **array);
