"""Writing files so that a Ctrl-C leaves the earlier ones as they were."""

import shutil
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from tercel._native import CancelFlag, library

# A signal that is delivered to another thread does not wake this one.
_POLL_SECONDS = 0.005


def call_interruptibly(work: Callable[[], None], flag: CancelFlag) -> None:
    """`work` calls a function of the library that watches `flag`, which Ctrl-C raises.

    Python handles signals only in the main thread and outside C, so another thread makes the call.
    """
    with ThreadPoolExecutor(1, "tercel") as helper:
        try:
            call = helper.submit(work)
            while not call.done():
                wait([call], _POLL_SECONDS)
        except BaseException:
            library.tercel_cancel_flag_set(flag, True)
            raise
    call.result()


def replace_unless_interrupted(path: Path, write: Callable[[Path], None]) -> None:
    """For a function of the library that watches no flag."""
    if not path.is_file():
        write(path)
        return
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        write(draft)
        shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
