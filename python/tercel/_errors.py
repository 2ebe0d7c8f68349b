"""An exception for each failing tercel_status. Its text is the library's message."""


class TercelError(RuntimeError):
    """The base of them all. Raised as such for a fault in Tercel itself."""


class InvalidArgument(TercelError, ValueError):
    """An unknown name, a bad option, or an input that the model does not take."""


class FileError(TercelError, OSError):
    """A file cannot be read or written."""


class InvalidModel(TercelError, ValueError):
    """The model, or the data given to it, breaks ONNX's rules."""


class Unsupported(TercelError, NotImplementedError):
    """The model is valid, but Tercel cannot run it."""


class LimitExceeded(TercelError):
    """The model asks for more than one of the limits allows."""


class OutOfMemory(TercelError, MemoryError):
    """The host or the device is out of memory."""


class DeviceError(TercelError):
    """The device is missing or has failed."""


class Cancelled(TercelError):
    """The run was terminated, or met its time limit."""


class AccuracyLost(TercelError):
    """Quantizing would change the model's results too much."""


BY_STATUS: dict[int, type[TercelError]] = {
    1: InvalidArgument,
    2: FileError,
    3: InvalidModel,
    4: Unsupported,
    5: LimitExceeded,
    6: OutOfMemory,
    7: DeviceError,
    8: Cancelled,
    10: AccuracyLost,
}
