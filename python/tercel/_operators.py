"""The operators that the library knows."""

import itertools
from dataclasses import dataclass

from tercel._model import Model
from tercel._native import library

_SUPPORT = {1: "reference", 2: "kernel", 3: "expanded", 4: "planned"}


@dataclass(frozen=True)
class Operator:
    domain: str
    """Empty for ONNX's own."""
    name: str
    first_opset: int
    support: str
    """The best that the device does: "kernel", "expanded", "planned" or "reference"."""


def list_operators(device: str = "cpu") -> list[Operator]:
    model, operators = Model(None, {"device": device}), []
    for index in itertools.count():
        if not (full_name := library.tercel_operator_name(index)):
            break
        domain, _, name = full_name.decode().rpartition(".")
        support = _SUPPORT[library.tercel_operator_support(index, model.handle)]
        operators.append(
            Operator(domain, name, library.tercel_operator_first_opset(index), support)
        )
    return operators
