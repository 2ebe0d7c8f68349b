"""Runs a Python program with Tercel in the place of ONNX Runtime:

python -m tercel.as_onnxruntime app.py [ARGUMENT...]
python -m tercel.as_onnxruntime -m package [ARGUMENT...]
"""

import os
import sys
from pathlib import Path


def main() -> None:
    """The stand-in goes on PYTHONPATH, so that the program's workers and children get it too."""
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folders = [str(Path(__file__).resolve().with_name("_stand_in")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])


if __name__ == "__main__":
    main()
