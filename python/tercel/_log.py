"""The library's notes and warnings, for the logger `tercel`.

ctypes discards a callback's exceptions, so a Ctrl-C would be lost in a callback that is written in
Python. This one is the built-in `setitem(notes, level, message)`, and the notes are logged when the
library has returned.
"""

import ctypes
import logging
import operator
from collections import OrderedDict


class _Level(ctypes.c_int):
    """ctypes makes a new one for each call, so that each note has a key of its own."""

    __hash__ = object.__hash__


LogFunction = ctypes.CFUNCTYPE(None, ctypes.py_object, _Level, ctypes.c_char_p)

notes: OrderedDict[_Level, bytes] = OrderedDict()
take_note = LogFunction(operator.setitem)


def log_notes() -> None:
    while True:
        try:
            level, message = notes.popitem(last=False)
        except KeyError:
            return
        severity = logging.WARNING if level.value else logging.INFO
        logging.getLogger("tercel").log(severity, "%s", message.decode(errors="replace"))
