"""The binary interface of the public headers, as lines of text read from debug information.

`python -m tests.install.abi` records it in abi.txt.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from elftools.dwarf.die import DIE
from elftools.elf.elffile import ELFFile

INCLUDE = Path(__file__).parents[2] / "include"
BASELINE = Path(__file__).with_name("abi.txt")
# Used by value or in arrays. Other structs start with their size or are reached by pointer.
FIXED_SIZE = {"tercel_string", "tercel_detection_row", "tercel_verdict"}


def declared_functions(include: Path) -> list[str]:
    text = "".join(header.read_text() for header in sorted(include.glob("tercel/*.h")))
    return re.findall(r"^TERCEL_API[^(]*\b(\w+)\(", text, re.M)


def attribute(die: DIE, name: str, default: object = None) -> object:
    found = die.attributes.get(f"DW_AT_{name}")
    if not found:
        return default
    return found.value.decode() if isinstance(found.value, bytes) else found.value


def type_of(die: DIE) -> str:
    """Typedefs are seen through, and derived types read from left to right: `char const *`."""
    if "DW_AT_type" not in die.attributes:
        return "void"
    inner = die.get_DIE_from_attribute("DW_AT_type")
    match str(inner.tag).removeprefix("DW_TAG_"):
        case "typedef":
            name = str(attribute(inner, "name"))
            return type_of(inner) if name.startswith("tercel_") else name
        case "pointer_type":
            return f"{type_of(inner)} *"
        case "const_type":
            return f"{type_of(inner)} const"
        case "array_type":
            bounds = (attribute(axis, "upper_bound") for axis in inner.iter_children())
            return type_of(inner) + "".join(f"[0..{bound}]" for bound in bounds)
        case "subroutine_type":
            variadic = "DW_TAG_unspecified_parameters"
            parameters = ("..." if p.tag == variadic else type_of(p) for p in inner.iter_children())
            return f"{type_of(inner)} ({', '.join(parameters)})"
    return str(attribute(inner, "name"))


def facts_of(die: DIE) -> Iterator[tuple[str, str]]:
    name = str(attribute(die, "name", ""))
    if die.tag == "DW_TAG_variable":
        yield f"function {name.removeprefix('address_of_')}", type_of(die).removesuffix(" *")
    if die.tag == "DW_TAG_typedef" and name.startswith("tercel_") and type_of(die) != name:
        yield f"typedef {name}", type_of(die)
    if die.tag == "DW_TAG_enumeration_type":
        for child in die.iter_children():
            yield f"enumerator {attribute(child, 'name')}", str(attribute(child, "const_value"))
    if die.tag == "DW_TAG_structure_type" and name.startswith("tercel_") and die.has_children:
        yield f"size {name}", str(attribute(die, "byte_size"))
        for child in die.iter_children():
            offset = attribute(child, "data_member_location")
            yield f"field {name}.{attribute(child, 'name')}", f"{offset} {type_of(child)}"


def describe(include: Path) -> dict[str, str]:
    lines = [f"#include <tercel/{header.name}>" for header in include.glob("tercel/*.h")]
    lines += [f"__typeof__({name}) *address_of_{name};" for name in declared_functions(include)]
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe.o")
        flags = ["-g", "-fno-eliminate-unused-debug-types", f"-I{include}", "-c", "-xc", "-"]
        command = [os.environ.get("CC", "cc"), *flags, "-o", str(probe)]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)
        with probe.open("rb") as file:
            [unit] = ELFFile(file).get_dwarf_info().iter_CUs()
            return dict(
                fact for die in unit.get_top_DIE().iter_children() for fact in facts_of(die)
            )


def read_baseline() -> dict[str, str]:
    return dict(line.split(": ") for line in BASELINE.read_text().splitlines())


def breaks(old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    """What would stop a program built against `old` from working with `new`."""
    for key, was in old.items():
        kind, name = key.split()
        may_grow = kind == "size" and name not in FIXED_SIZE
        if key not in new:
            yield f"{key} was removed"
        elif new[key] != was and not may_grow:
            yield f"{key} changed from '{was}' to '{new[key]}'"
    # Padding that an older caller left uninitialised must not become a field.
    for key in new.keys() - old.keys():
        kind, name = key.split()
        old_size = int(old.get(f"size {name.split('.')[0]}", 0))
        if kind == "field" and int(new[key].split()[0]) < old_size:
            yield f"{key} was added inside the struct's old {old_size} bytes"


if __name__ == "__main__":
    BASELINE.write_text("".join(f"{k}: {v}\n" for k, v in sorted(describe(INCLUDE).items())))
