"""The `tercel` command, which is a program that lies beside the library."""

import os
import signal
import sys

from tercel._native import LIBRARY_PATH
from tercel._nvidia_libraries import library_path


def main() -> None:
    # Python ignores these, and a program that replaces it would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if folders := library_path():
        os.environ["LD_LIBRARY_PATH"] = folders
    os.environ["LD_ORIGIN_PATH"] = str(LIBRARY_PATH.parent)  # for a root that has no /proc
    os.execv(LIBRARY_PATH.with_name("tercel"), ["tercel", *sys.argv[1:]])


if __name__ == "__main__":
    main()
