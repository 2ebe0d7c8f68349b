"""Reading the shapes that a session is to be warmed up for."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from tercel import _native as native
from tercel._errors import InvalidArgument
from tercel._model import Model, describe
from tercel._values import ShapeOnly

Shapes = Sequence[int] | Mapping[str, Any]


def read_feed(model: Model, shapes: Shapes) -> dict[str, Any]:
    """A feed for every input, in which a `ShapeOnly` stands for one that has no data."""
    if not isinstance(shapes, Mapping):
        shapes = {_sole_free_input(model): shapes}
    model.check_inputs(shapes)
    return {
        name: _read_input(name, model.inputs[index], shapes.get(name))
        for name, index in model.input_indices.items()
    }


def _has_fixed_shape(port: native.Port) -> bool:
    return port.has_shape and all(isinstance(size, int) for size in describe(port).shape)


def _sole_free_input(model: Model) -> str:
    names = list(model.input_indices)
    free = [name for name in names if not _has_fixed_shape(model.inputs[model.input_indices[name]])]
    if len(free or names) != 1:
        raise InvalidArgument(f"give a dict of shapes, with the inputs {free or names}")
    return (free or names)[0]


def _read_input(name: str, port: native.Port, given: Any) -> Any:
    if given is None:
        is_implied = _has_fixed_shape(port) and not port.optional
        return ShapeOnly(tuple(describe(port).shape)) if is_implied else None
    if isinstance(given, int):
        raise InvalidArgument(f"input '{name}': expected a list of shapes, but one is {given}")
    if not isinstance(given, list | tuple) or port.type == native.SEQUENCE:
        return given
    try:
        return ShapeOnly(tuple(map(operator.index, given)))
    except TypeError:
        raise InvalidArgument(f"input '{name}': {given} is not a shape") from None
