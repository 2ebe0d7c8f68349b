"""Ctrl-C at each line of a call in turn."""

import sys


def interrupt_at_every_line(call, files):
    """Repeats `call`, interrupted one line later each time, until it gets through. Only lines of
    files with `files` in their path count. Yields after each attempt."""
    countdown = steps = 0

    def trace(frame, event, argument):
        nonlocal countdown
        countdown -= event == "line" and files in frame.f_code.co_filename
        if countdown == 0:
            raise KeyboardInterrupt
        return trace

    while countdown <= 0:
        countdown = steps = steps + 1
        sys.settrace(trace)
        try:
            call()
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        yield
