"""Times int8 against float on the CPU, in Tercel, ONNX Runtime and OpenVINO."""
