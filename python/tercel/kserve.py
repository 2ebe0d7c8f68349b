"""A runtime for KServe's Python server, which speaks the Open Inference Protocol.

    python -m tercel.kserve --model_name detector --model_dir FOLDER

It needs the kserve package, and takes that server's flags too.
"""

import argparse
import asyncio
import uuid
from pathlib import Path
from typing import Any

import kserve
import numpy as np
from kserve.errors import InvalidInput
from typing_extensions import Unpack

from tercel._errors import InvalidArgument, InvalidModel, TercelError
from tercel._model import NodeArg
from tercel._options import Options
from tercel._session import InferenceSession

_DATATYPES = {
    f"tensor({onnx})": protocol
    for onnx, protocol in (
        *(
            (f"{sign}int{n}", f"{sign}int{n}".upper())
            for sign in ("", "u")
            for n in (8, 16, 32, 64)
        ),
        ("bool", "BOOL"),
        ("float16", "FP16"),
        ("float", "FP32"),
        ("double", "FP64"),
    )
}


def _metadata(port: NodeArg) -> dict[str, Any]:
    if port.type not in _DATATYPES:
        raise InvalidArgument(f"'{port.name}' is {port.type}; only numbers and bools are served")
    shape = [size if isinstance(size, int) else -1 for size in port.shape or []]
    return {"name": port.name, "datatype": _DATATYPES[port.type], "shape": shape}


class TercelModel(kserve.Model):  # type: ignore[misc]
    """Requests run side by side, on the server's threads, and share the weights."""

    def __init__(self, name: str, path: str | Path, **options: Unpack[Options]) -> None:
        super().__init__(name)
        self._path, self._options = path, options
        self._session = InferenceSession(path, **options)
        self._inputs = [_metadata(port) for port in self._session.get_inputs()]
        self._outputs = [_metadata(port) for port in self._session.get_outputs()]
        self.ready = True

    def __getstate__(self) -> dict[str, Any]:
        """The server pickles the model for each of its workers, which loads the file anew."""
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._session = InferenceSession(self._path, **self._options)

    async def get_input_types(self) -> list[dict[str, Any]]:
        return self._inputs

    async def get_output_types(self) -> list[dict[str, Any]]:
        return self._outputs

    async def predict(self, payload: Any, headers: Any = None) -> Any:
        if not isinstance(payload, kserve.InferRequest):
            raise InvalidInput("use the Open Inference Protocol, under /v2")
        try:
            return await asyncio.to_thread(self._answer, payload)
        except (InvalidArgument, InvalidModel) as error:
            raise InvalidInput(str(error)) from error

    def _answer(self, request: Any) -> Any:
        datatypes = {port["name"]: port["datatype"] for port in self._outputs}
        names = [output.name for output in request.request_outputs or []] or list(datatypes)
        feed = {tensor.name: tensor.as_numpy() for tensor in request.inputs}
        outputs = []
        for name, array in zip(names, self._session.run(names, feed), strict=True):
            outputs.append(kserve.InferOutput(name, list(np.shape(array)), datatypes[name]))
            outputs[-1].set_data_from_numpy(array, binary_data=request.use_binary_outputs)
        return kserve.InferResponse(
            request.id or str(uuid.uuid4()),
            self.name,
            outputs,
            use_binary_outputs=request.use_binary_outputs,
            requested_outputs=request.request_outputs,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m tercel.kserve", parents=[kserve.model_server.parser]
    )
    parser.add_argument("--model_dir", type=Path, required=True, help="holds model.onnx")
    parser.add_argument("--device", default="auto", help="auto, cuda, cuda:N or cpu")
    parser.add_argument("--threads", type=int, default=0, help="for each request (every core)")
    args = parser.parse_args()
    path = args.model_dir / "model.onnx"
    try:
        model = TercelModel(args.model_name, path, device=args.device, threads=args.threads)
    except TercelError as error:
        parser.exit(2, f"{error}\n")
    kserve.ModelServer().start([model])


if __name__ == "__main__":
    main()
