"""The tuner and its cache, as the command shows them."""

import os
import subprocess
from functools import partial

import pytest

from bench.gpu_check.layers import read_contests
from tests.cuda.small_models import LAYERS, assert_right, save

HALF = ("--precision", "fp16")
PRODUCT = "rows = Constant<value_ints = [36, 16]>() r = Reshape(x, rows) c = MatMul(r, n) "
# What the first release wrote for LAYERS on a simulated H100.
FIRST_FORMAT = bytes.fromhex(
    "74657263656c2074756e696e6720310a e26197aca22ac0aad7617902f070c4fa"
    "809b7a261be0f13efedabd054822ad11"
    "87337e2caa843bf6f841747334cc40ff 0000000000000000"
    "117600d69ff3567f537ffb5a13f90385 0000000000000000"
)
DAMAGE = {
    "cut short": lambda data: data[:-40],
    "one bit": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "too long": lambda data: data + b"\0",
}


@pytest.fixture
def layer(tmp_path):
    """One layer, for which cuBLASLt and our kernel compete in float16."""
    return save(tmp_path, PRODUCT + "y = Relu(c)")


@pytest.fixture
def plan(simulated_gpu, layer):
    return partial(simulated_gpu, "inspect", layer, "--plan", *HALF)


def uses_ours(done):
    assert ("mma" in done.stdout) != ("cublaslt" in done.stdout), done.stdout
    return "mma" in done.stdout


def cards_in(cache):
    """An entry is 16 bytes for the card and versions, 16 for the layer, and 8 for the choice."""
    data = cache.read_bytes()
    assert data.startswith(b"tercel tuning 2\n")
    return len({data[at : at + 16] for at in range(32, len(data), 40)})


def contest_of(operator, done):
    [contest] = (one for one in read_contests(done.stderr) if one.layer.split()[0] == operator)
    return contest


def test_a_first_load_tunes_and_a_second_does_not(plan, cache_folder, events):
    assert uses_ours(plan())
    [cache] = cache_folder.iterdir()
    written = cache.stat()
    assert uses_ours(plan())
    first, second = events("exit")
    assert first["matmuls"] > 0 and first["matrix_loads"] > 0
    assert second["matmuls"] == second["kernel_launches"] == 0
    assert cache.stat().st_ino == written.st_ino
    assert cache_folder.stat().st_mode & 0o777 == 0o700


def test_each_card_has_a_file_of_its_own(plan, cache_folder, monkeypatch):
    for card in ("90", "75", "90"):
        monkeypatch.setenv("TERCEL_SIM_ARCH", card)
        plan()
    assert [cards_in(cache) for cache in cache_folder.iterdir()] == [1, 1]


@pytest.mark.parametrize("caches", ["", "relative"])
def test_the_folder_is_in_the_home_by_default(plan, tmp_path, monkeypatch, caches):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", caches)
    monkeypatch.setenv("HOME", str(tmp_path))
    plan()
    assert [file.parent for file in tmp_path.rglob("*.tuning")] == [tmp_path / ".cache" / "tercel"]


@pytest.mark.parametrize("flags", [(), ("--tune",)])
def test_a_home_that_cannot_keep_the_choices_is_harmless(plan, tmp_path, monkeypatch, flags):
    def assert_harmless():
        done = plan(*flags)
        assert uses_ours(done) and "warning" not in done.stderr

    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.delenv("HOME", raising=False)
    assert_harmless()
    monkeypatch.setenv("HOME", os.devnull)
    assert_harmless()
    monkeypatch.setenv("HOME", str(tmp_path))
    plan()
    # Permissions would not stop root, but a folder in the file's place stops anybody.
    [cache] = tmp_path.rglob("*.tuning")
    cache.unlink()
    cache.mkdir()
    assert_harmless()


def test_a_folder_that_anybody_can_write_to_is_not_used(plan, cache_folder):
    cache_folder.mkdir(parents=True)
    cache_folder.chmod(0o777)
    assert uses_ours(plan())
    assert not any(cache_folder.iterdir())


def test_the_cache_and_the_tuner_can_be_turned_off(plan, cache_folder):
    assert uses_ours(plan("--disable", "tuning-cache"))
    assert not uses_ours(plan("--disable", "tuning"))
    assert not cache_folder.parent.exists()


@pytest.mark.parametrize(("milliseconds", "ours_is_faster"), [("1", True), ("3", False)])
def test_the_fastest_wins(plan, monkeypatch, milliseconds, ours_is_faster):
    monkeypatch.setenv("TERCEL_SIM_MMA_MS", milliseconds)
    done = plan("--tune", "--verbose")
    assert uses_ours(done) == ours_is_faster
    contest = contest_of("MatMul", done)
    assert contest.layer.startswith("MatMul from float16[36,16] to ")
    # The simulator's made-up times, in tests/gpu_sim/libraries/algorithms.c.
    assert contest.times["cublaslt"] == pytest.approx({0: 4000, 1: 2000, 2: 7000}, abs=100)
    assert min(contest.times["mma"].values()) == pytest.approx(1000 * int(milliseconds), abs=100)


def test_tune_replaces_a_quick_choice_for_good(plan, cache_folder, monkeypatch):
    monkeypatch.setenv("TERCEL_SIM_MMA_MS", "100")
    assert uses_ours(plan())
    assert not uses_ours(plan("--tune"))
    assert not uses_ours(plan())
    assert not read_contests(plan("--tune", "--verbose").stderr)


def test_without_compiled_fusions_nothing_is_compiled(simulated_gpu, tmp_path, events):
    model = save(tmp_path, "c = Conv(x, p, b) s = Sigmoid(c) y = Mul(c, s)")
    flags = ("--tune", "--verbose", "--disable", "compiled-fusions", *HALF)
    contest = contest_of("Conv", simulated_gpu("inspect", model, "--plan", *flags))
    assert {"cublaslt", "mma"} <= contest.times.keys() and "cudnn_compiled" not in contest.times
    assert events("exit")[0]["cudnn_compilations"] == 0


@pytest.mark.parametrize("flags", [(), ("--tune",), ("--disable", "library-kernels")])
def test_tensor_cores_that_are_wrong_are_not_used(simulated_gpu, layer, plan, monkeypatch, flags):
    monkeypatch.setenv("TERCEL_SIM_WRONG_MMA", "1")
    done = plan(*flags)
    assert not uses_ours(done) and "of the kernel 'mma' is passed over" in done.stderr
    assert_right(simulated_gpu, layer, *HALF, *flags)


def test_a_cache_from_the_first_release_is_measured_again(simulated_gpu, tmp_path):
    model, cache = save(tmp_path, LAYERS), tmp_path / "tuning"
    for flags in (HALF, ("--precision", "fp32", "--tune")):
        cache.write_bytes(FIRST_FORMAT)
        done = simulated_gpu(
            "inspect", model, "--plan", "--tuning-cache", cache, "--verbose", *flags
        )
        assert "is from an earlier Tercel" in done.stderr and "warning" not in done.stderr
        assert cards_in(cache) == 1
        assert_right(simulated_gpu, model, "--tuning-cache", cache, *flags)


def test_a_damaged_cache_is_made_anew(plan, tmp_path):
    plan("--tuning-cache", cache := tmp_path / "tuning")
    sound = cache.read_bytes()
    for name, damage in DAMAGE.items():
        cache.write_bytes(damage(sound))
        assert "is damaged" in plan("--tuning-cache", cache).stderr, name
        assert cache.read_bytes() == sound


def test_no_other_file_is_ever_replaced(plan, layer, tmp_path):
    flags = ("--tuning-cache", file := tmp_path / "precious")
    for content in (layer.read_bytes(), b"t", b"tercel tuning notes\n", b"tercel tuning 3\nlater"):
        file.write_bytes(content)
        assert "will not replace it" in plan(*flags, "--tune", status=2).stderr
        assert "warning: the tuning cache" in plan(*flags).stderr
        assert file.read_bytes() == content


def test_a_named_cache_that_cannot_be_written_is_an_error_only_with_tune(plan, tmp_path):
    for path, complaint in ((tmp_path / "no" / "folder", "cannot write"), (tmp_path, "regular")):
        assert complaint in plan("--tuning-cache", path, "--tune", status=2).stderr
        assert complaint in plan("--tuning-cache", path).stderr


def test_a_cache_keeps_its_link_and_its_permissions(plan, tmp_path, monkeypatch):
    cache, link = tmp_path / "tuning", tmp_path / "link"
    link.symlink_to(cache.name)
    plan("--tuning-cache", link)
    cache.chmod(0o640)
    monkeypatch.setenv("TERCEL_SIM_ARCH", "80")
    plan("--tuning-cache", link)
    assert link.is_symlink() and cards_in(cache) == 2
    assert cache.stat().st_mode & 0o777 == 0o640


def test_writers_at_once_keep_all_their_choices(simulated_gpu, library_versions, tmp_path):
    other_cublas = f"CUBLAS_VERSION={library_versions['cuBLASLt'][0]}0800"
    cache, lines = tmp_path / "tuning", []
    for activation in ("Relu", "Tanh"):
        (tmp_path / activation).mkdir()
        model = save(tmp_path / activation, f"{PRODUCT} y = {activation}(c)")
        line = [*simulated_gpu.command, "inspect", model, "--plan", "--tuning-cache", cache, *HALF]
        for setting in ("ARCH=75", "ARCH=90", other_cublas):
            lines.append(["env", f"TERCEL_SIM_{setting}", *line, "--device=cuda"])
    writers = [subprocess.Popen(line) for line in lines]
    assert [writer.wait() for writer in writers] == [0] * len(lines)
    assert cards_in(cache) == 3
    written = cache.read_bytes()
    for line in lines:
        subprocess.run(line, check=True)
    assert cache.read_bytes() == written, "a choice was lost, and had to be measured again"
