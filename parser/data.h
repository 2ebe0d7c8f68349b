/* Writes the .pb files of ONNX's test layout. */
#pragma once

#include "engine/base/tensor.h"

/* A TensorProto, SequenceProto or OptionalProto, as `port` says, under the port's name. */
tc_status tc_write_data_file(const tercel_allocator *allocator, const tercel_port *port,
                             const tc_tensor *value, const char *path);
