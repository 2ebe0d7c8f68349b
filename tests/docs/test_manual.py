"""Compiles the C examples of the manual and the headers, runs the manual's commands and Python,
and follows its links."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
USER_PAGES = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
HEADERS = sorted(ROOT.glob("include/tercel/*.h"))
# What an example may start, and what its Python may import, for it to be run here.
PROGRAMS = ("build/tercel ", "build/simulate-gpu build/tercel ", "build/examples/", "cc -O2 ")
PROGRAMS += ("build/first",)
ABSENT_MODULES = ("import torch", "import tritonclient")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def header_examples(header):
    found = re.findall(r"(?:^ \*     .*\n)+", header.read_text(), re.M)
    texts = (textwrap.dedent(re.sub(r"^ \*| \*/$", "", text, flags=re.M)) for text in found)
    return [f"#include <tercel/{header.name}>\n{text}" for text in texts]


def named(pairs):
    return [pytest.param(text, id=file.name) for file, texts in pairs for text in texts]


C_EXAMPLES = named((page, blocks(page, "c")) for page in PAGES)
C_EXAMPLES += named((header, header_examples(header)) for header in HEADERS)


def test_every_header_has_an_example():
    assert HEADERS and all(header_examples(header) for header in HEADERS)


@pytest.fixture
def listed(tmp_path):
    """A folder whose list of operators also has the one that CONTRIBUTING.md adds."""
    name = "engine/graph/operators.def"
    [line], known = blocks(ROOT / "CONTRIBUTING.md", "text"), (ROOT / name).read_text()
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(known.replace(line, "") + line)
    return tmp_path


@pytest.mark.parametrize("text", C_EXAMPLES)
def test_a_c_example_compiles(text, listed):
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    if "<cuda_" in text and not toolkit.is_dir():
        pytest.skip("the CUDA toolkit is not installed")
    command = [os.environ.get("CC", "cc"), "-c", "-o", os.devnull, "-Wall", "-Werror"]
    command += [
        "-D_GNU_SOURCE",
        f"-I{listed}",
        f"-I{ROOT}",
        f"-I{ROOT / 'include'}",
        "-isystem",
        toolkit,
        "-xc",
        "-",
    ]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def commands_of(page):
    """Those of its blocks that need nothing but a build, as one script."""
    scripts = (text.replace("\\\n", " ") for text in blocks(page, "sh"))
    return "".join(s for s in scripts if all(line.startswith(PROGRAMS) for line in s.splitlines()))


def python_of(page):
    texts = blocks(page, "python")
    return "".join(text for text in texts if not any(name in text for name in ABSENT_MODULES))


@pytest.fixture
def follow(tercel, request, tmp_path):
    """Runs a page's text in a folder that is laid out like the repository."""
    (tmp_path / "build").mkdir()
    for name in ("examples", "include"):
        (tmp_path / name).symlink_to(ROOT / name)
    libraries = ("libtercel.so", "libtercel.so.0", "libtercel_vision.so")
    for name in ("tercel", "simulate-gpu", "examples", *libraries):
        (tmp_path / "build" / name).symlink_to(tercel.command[0].with_name(name))

    def run(page, command, text):
        for name, body in saved_files(page):
            (tmp_path / name).write_text(body)
        if "cuda" in text:
            simulator = request.getfixturevalue("simulated_gpu").command[0]
            command = command if "simulate-gpu" in text else [simulator, *command]
        environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
        done = subprocess.run(
            [*command, text], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        for written in re.findall(r"build/[\w-]+\.\w+", text):
            assert (tmp_path / written).stat().st_size

    return run


def saved_files(page):
    """The blocks that the reader is told to save as a file."""
    return re.findall(r"as\s+`([\w.]+)`:\n\n```\w+\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", [*filter(commands_of, USER_PAGES)], ids=lambda page: page.name)
def test_the_commands_of_a_page_work(follow, page):
    follow(page, ["sh", "-ec"], commands_of(page))


@pytest.mark.parametrize("page", [*filter(python_of, USER_PAGES)], ids=lambda page: page.name)
def test_the_python_of_a_page_works(follow, page):
    follow(page, [sys.executable, "-c"], python_of(page))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
