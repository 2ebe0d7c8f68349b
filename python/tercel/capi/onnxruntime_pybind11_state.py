"""Tercel's exceptions under the names that ONNX Runtime has for the same failures."""

from tercel import _errors

Fail = RuntimeException = EngineError = _errors.TercelError
InvalidArgument = _errors.InvalidArgument
InvalidGraph = InvalidProtobuf = NoModel = _errors.InvalidModel
NoSuchFile = _errors.FileError
NotImplemented = _errors.Unsupported
EPFail = _errors.DeviceError
ModelLoadCanceled = _errors.Cancelled
