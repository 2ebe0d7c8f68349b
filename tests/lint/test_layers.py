"""The check of the layers, on the project and on copies of it with one include planted."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def check(root):
    command = [sys.executable, ROOT / "scripts" / "layers.py", root]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def tree(tmp_path):
    for folder in ("include", "engine", "parser", "cuda", "plugins", "tools", "cli"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def plant(file, line):
    file.parent.mkdir(exist_ok=True)
    with file.open("a") as source:
        source.write(f"{line}\n")


def test_the_project_passes():
    done = check(ROOT)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("engine/graph/graph.c", '#include "engine/passes/passes.h"'),
        ("engine/graph/graph.c", '#  include "../passes/passes.h"'),
        ("engine/graph/graph.c", "#include <engine/passes/passes.h>"),
        ("engine/api/model.c", '#include "tools/edit/edit.h"'),
        ("engine/cpu/backend.c", '#include "plugins/nms/nms.h"'),
        ("engine/new_backend/backend.c", '#include "engine/cpu/cpu.h"'),
        ("cli/main.c", '#include "engine/base/status.h"'),
        ("include/tercel/tercel.h", '#include "engine/base/poison.h"'),
    ],
)
def test_an_include_that_points_up_or_across_is_caught(tree, file, line):
    plant(tree / file, line)
    done = check(tree)
    assert done.returncode == 1
    assert done.stdout.startswith(f"{file}: ") and "may not include" in done.stdout


def test_a_circle_within_a_folder_is_caught(tree):
    plant(tree / "engine/graph/graph.h", '#include "engine/graph/builder.h"')
    done = check(tree)
    assert done.returncode == 1
    assert done.stdout.startswith("a circle of includes") and "builder.h" in done.stdout


def test_a_new_backend_needs_no_entry(tree):
    plant(tree / "engine/new_backend/backend.c", '#include "engine/backend/backend.h"')
    assert check(tree).returncode == 0
