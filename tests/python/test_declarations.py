"""The ctypes declarations are those of the C headers, as the compiler reads them."""

import ctypes
import os
import re
import subprocess

from bench.scoreboard.suite import ROOT, import_tercel

native = import_tercel("tercel._native")
vision = import_tercel("tercel._native_vision")
HEADERS = sorted((ROOT / "include" / "tercel").glob("*.h"))


def assert_in_c(conditions):
    checks = "".join(f'_Static_assert({condition}, "{condition}");\n' for condition in conditions)
    source = "".join(f"#include <{name}>\n" for name in (*HEADERS, "dlpack/dlpack.h")) + checks
    command = [os.environ.get("CC", "cc"), f"-I{ROOT}/include", "-fsyntax-only", "-xc", "-"]
    compiled = subprocess.run(command, input=source, text=True, capture_output=True)
    assert checks and compiled.returncode == 0, compiled.stderr


def layout(struct, c_name, spellings):
    for name, *_ in struct._fields_:
        field, member = getattr(struct, name), spellings.get(name, name)
        yield f"offsetof({c_name}, {member}) == {field.offset}"
        yield f"sizeof((({c_name} *)0)->{member}) == {field.size}"


def test_structs():
    structs = [kind for kind in (vars(native) | vars(vision)).values() if hasattr(kind, "_fields_")]
    assert native.Options in structs and vision.Frame in structs
    c_names = ["tercel" + re.sub("[A-Z]", r"_\g<0>", kind.__name__).lower() for kind in structs]
    pairs = zip(structs, c_names, strict=True)
    assert_in_c(check for struct, c_name in pairs for check in layout(struct, c_name, {}))


def test_dlpack_struct():
    struct = import_tercel("tercel._dlpack")._DLTensor
    nested = {name: f"device.{name}" for name in ("device_type", "device_id")}
    nested |= {name: f"dtype.{name}" for name in ("code", "bits", "lanes")}
    assert_in_c(
        [*layout(struct, "DLTensor", nested), f"sizeof(DLTensor) == {ctypes.sizeof(struct)}"]
    )


def test_type_numbers():
    spellings = {"float": "float32", "double": "float64"}
    names = import_tercel("tercel._types").ONNX_NAMES
    assert_in_c(f"TERCEL_{spellings.get(n, n).upper()} == {number}" for number, n in names.items())


def test_vision_numbers():
    numbers = vision.PIXEL_FORMATS | vision.YUVS | vision.LAYOUTS
    assert_in_c(f"TERCEL_{name.upper().replace('-', '_')} == {n}" for name, n in numbers.items())


def test_functions_take_as_many_arguments():
    text = "".join(header.read_text() for header in HEADERS)
    declared = dict(re.findall(r"^TERCEL_API[^(]*tercel_(\w+)\(([^)]*)", text, re.M))
    for name, (_, *arguments) in (native.FUNCTIONS | vision.FUNCTIONS).items():
        assert len(arguments) == (0 if declared[name] == "void" else declared[name].count(",") + 1)
