import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.conftest import Tercel
from tests.presets.models import PHOTO


@dataclass
class Detect:
    """Runs `tercel detect` on one photo. A preset with a line break is the text of a file."""

    tercel: Tercel
    folder: Path

    def run(self, model, preset=None, *flags, photo=None, status=0):
        pixels = np.zeros((PHOTO[1], PHOTO[0], 3), np.uint8) if photo is None else photo
        Image.fromarray(pixels).save(self.folder / "photo.png")
        (self.folder / "model.onnx").write_bytes(model.SerializeToString())
        if isinstance(preset, bytes) or (isinstance(preset, str) and not preset.isprintable()):
            text, preset = preset, self.folder / "mine.yaml"
            preset.write_bytes(text if isinstance(text, bytes) else text.encode())
        flags += ("--preset", preset) if preset else ()
        files = self.folder / "model.onnx", self.folder / "photo.png"
        return self.tercel("detect", *files, "--json", *flags, status=status)

    def __call__(self, *arguments, **options):
        return json.loads(self.run(*arguments, **options).stdout)["detections"]

    def refusal(self, *arguments):
        return self.run(*arguments, status=2).stderr


@pytest.fixture
def detect(tercel, tmp_path):
    return Detect(Tercel(tercel.command, "cpu"), tmp_path)
