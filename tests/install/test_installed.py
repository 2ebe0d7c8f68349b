"""What `cmake --install` and CPack make of the present build, used after it has been moved."""

import re
import shutil
from pathlib import Path

import pytest

from tests.install import abi
from tests.install.outside import (
    CC,
    CXX,
    ROOT,
    check_cmake_project,
    check_command,
    check_program,
    run,
)


@pytest.fixture(scope="module")
def build(tercel):
    return tercel.command[0].parent


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build, "--strip", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def lib(prefix):
    return next(prefix.rglob("libtercel.so")).parent


def test_nothing_names_the_checkout_or_the_first_prefix(prefix):
    for path in prefix.rglob("*"):
        if path.is_file():
            content = path.read_bytes()
            assert bytes(ROOT) not in content and bytes(prefix.parent) not in content, path


def test_the_command(prefix, lib):
    check_command(prefix / "bin/tercel")
    assert f"libtercel.so.0 => {prefix}/" in run("ldd", prefix / "bin/tercel")
    assert "soname: [libtercel.so.0]" in run("readelf", "-d", lib / "libtercel.so")


def test_ffmpeg_is_loaded_only_for_a_video(prefix, tmp_path):
    command, demo = prefix / "bin/tercel", ROOT / "examples/demo"
    assert "libav" not in run("ldd", command)
    run("ffmpeg", "-i", demo / "scene.png", tmp_path / "scene.avi")
    assert "frame 0" in run(command, "detect", demo / "detector.onnx", tmp_path / "scene.avi")


def test_the_cuda_backend_is_found_beside_the_core(simulated_gpu, build, prefix, lib, tmp_path):
    assert (lib / "libtercel_cuda.so").exists() == (build / "libtercel_cuda.so").exists()
    shutil.copytree(prefix, tmp_path / "copy", symlinks=True)
    shutil.copy(build / "gpu_sim/libtercel_cuda.so", tmp_path / "copy" / lib.relative_to(prefix))
    (tmp_path / "libcuda.so.1").symlink_to(build / "gpu_sim/libcuda.so.1")
    check_command(tmp_path / "copy/bin/tercel", "--device", "cuda", LD_LIBRARY_PATH=tmp_path)


def test_the_cuda_backend_names_the_folders_of_nvidias_libraries(build, lib):
    if not (build / "libtercel_cuda.so").exists():
        pytest.skip("this build has no CUDA backend")
    [runpath] = re.findall(r"runpath: \[(.*)\]", run("readelf", "-d", lib / "libtercel_cuda.so"))
    for name in ("libcudnn.so.9", "libcublasLt.so.13"):
        assert any(Path(folder, name).exists() for folder in runpath.split(":")), runpath


@pytest.mark.parametrize("compiler", [[CC, "-xc", "-std=c99"], [CXX, "-xc++", "-std=c++11"]])
def test_each_header_compiles_alone(prefix, compiler):
    strict = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{prefix}/include"]
    for header in abi.INCLUDE.glob("tercel/*.h"):
        run(*compiler, *strict, "-include", f"tercel/{header.name}", "/dev/null")


def test_cxx_links_to_every_function(prefix, lib, tmp_path):
    lines = [f"#include <tercel/{header.name}>" for header in abi.INCLUDE.glob("tercel/*.h")]
    lines += [f"auto *address_of_{name} = {name};" for name in api()] + ["int main() {}"]
    (tmp_path / "main.cc").write_text("\n".join(lines))
    libraries = ["-ltercel_vision", "-ltercel"]
    run(CXX, "main.cc", f"-I{prefix}/include", f"-L{lib}", *libraries, cwd=tmp_path)


def api():
    return set(abi.declared_functions(abi.INCLUDE)) - {"tercel_plugin_operator"}


def declared_in(*headers):
    text = "".join((abi.INCLUDE / header).read_text() for header in headers)
    return set(re.findall(r"^TERCEL_API[^(]*\b(\w+)\(", text, re.M))


def symbols_of(library, table):
    rows = map(str.split, run("nm", table, "--defined-only", library).splitlines())
    return {row[2] for row in rows if len(row) == 3}


def test_a_library_offers_its_api_and_nothing_else(lib):
    vision = declared_in("tercel/vision.h")
    lent_to_vision = declared_in("internal/core.h", "internal/pipeline.h")
    assert all(symbol.startswith("tercel_") for symbol in api())
    assert symbols_of(lib / "libtercel.a", "-g") == api() - vision
    assert symbols_of(lib / "libtercel.so", "-D") == api() - vision | lent_to_vision
    assert symbols_of(lib / "libtercel_vision.so", "-D") & api() == vision


def test_the_core_library_is_small(lib):
    assert (lib / "libtercel.so").stat().st_size < 5_000_000


def test_find_package(prefix, tmp_path):
    check_cmake_project(tmp_path / "project", f"-DCMAKE_PREFIX_PATH={prefix}")


def pkg_config(lib, *options):
    line = ["pkg-config", "--cflags", "--libs", *options, "tercel", "libpng"]
    return run(*line, PKG_CONFIG_PATH=lib / "pkgconfig").split()


def test_pkg_config(lib, tmp_path):
    run(CC, ROOT / "examples/detect.c", *pkg_config(lib), cwd=tmp_path)
    check_program(tmp_path / "a.out", LD_LIBRARY_PATH=lib)


def test_pkg_config_for_the_detector(lib, tmp_path):
    line = ["pkg-config", "--cflags", "--libs", "tercel-vision"]
    flags = run(*line, PKG_CONFIG_PATH=lib / "pkgconfig").split()
    run(CC, ROOT / "examples/detect_frames.c", *flags, cwd=tmp_path)
    check_program(tmp_path / "a.out", LD_LIBRARY_PATH=lib)


def test_pkg_config_static_beside_names_that_tercel_uses_inside(lib, tmp_path):
    (tmp_path / "mine.c").write_text("int tc_allocate, tc_find_op, onnx__model__unpack;")
    flags = [flag.replace("-ltercel", "-l:libtercel.a") for flag in pkg_config(lib, "--static")]
    run(CC, ROOT / "examples/detect.c", "mine.c", *flags, cwd=tmp_path)
    check_program(tmp_path / "a.out")


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="not a Debian system")
def test_the_debian_package(build, tmp_path):
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path)
    [package] = tmp_path.glob("tercel_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert "libprotobuf-c1" in depends and "libzip" in depends
    assert "tercel" not in depends and "cud" not in depends
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    check_command(tmp_path / "root/usr/bin/tercel")
    assert any(tmp_path.glob("tercel-cuda_*.deb")) == (build / "libtercel_cuda.so").exists()
