"""One thing that is checked or measured."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.gpu_check.machine import Machine


@dataclass(frozen=True)
class Step:
    name: str
    run: Callable[[Machine], str]
    """Returns its line for the report."""
    budget: float
    """The seconds after which it is stopped: about three times what it should need."""
