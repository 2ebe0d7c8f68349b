"""Whether two engines gave the same outputs, by the tolerance of `tercel verify` or roughly."""

import numpy as np

from bench.peers.engines import Array

ROUGH_ERROR = 0.1


def tolerance(want: Array) -> Array:
    if want.dtype.kind != "f":
        return np.zeros(want.shape)
    sizes = np.nan_to_num(np.abs(want.astype(np.float64)), posinf=0)
    return np.asarray(1e-3 * sizes + 1e-4 * sizes.max(initial=1))


def close(got: Array, want: Array, allowed: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray((got == want) | (np.abs(got.astype(np.float64) - want) <= allowed))


def same_rows(got: list[Array], want: list[Array]) -> bool:
    """For outputs [batch, rows, ...]: whether one order of each image's rows makes all agree."""
    batch, rows = want[0].shape[:2]
    found, wanted, allowed = (
        np.concatenate([array.reshape(batch, rows, -1) for array in arrays], 2, dtype=np.float64)
        for arrays in (got, want, [tolerance(array) for array in want])
    )
    for image in range(batch):
        free = np.ones(rows, bool)
        for row in found[image]:
            matches = np.flatnonzero(free & close(row, wanted[image], allowed[image]).all(1))
            if not matches.size:
                return False
            free[matches[0]] = False
    return True


def disagreement(got: list[Array], want: list[Array], ranked: bool) -> str | None:
    """What differs, if anything. Near ties can reorder the rows of a `ranked` model's outputs."""
    shapes = [[array.shape for array in arrays] for arrays in (got, want)]
    if shapes[0] != shapes[1]:
        return f"the shapes are {shapes[0]}, not {shapes[1]}"
    for index, (found, wanted) in enumerate(zip(got, want, strict=True)):
        misses = np.count_nonzero(~close(found, wanted, tolerance(wanted)))
        if not misses:
            continue
        alike = [i for i, array in enumerate(want) if array.shape[:2] == wanted.shape[:2]]
        movable = ranked and wanted.ndim >= 2
        if not (movable and same_rows([got[i] for i in alike], [want[i] for i in alike])):
            return f"{misses} of {wanted.size} values of output {index} differ"
    return None


def rough_disagreement(got: list[Array], want: list[Array], ranked: bool) -> str | None:
    """For arithmetic as coarse as bfloat16, which moves a network's outputs by a few percent. It
    also changes which rows a `ranked` model gives, so there only the spread of values counts."""
    if len(got) != len(want):
        return f"there are {len(got)} outputs, not {len(want)}"
    for index, (found, wanted) in enumerate(zip(got, want, strict=True)):
        found, wanted = found.astype(np.float64), wanted.astype(np.float64)
        if ranked and found.size and wanted.size:
            found, wanted = (np.quantile(x, np.linspace(0, 1, 101)) for x in (found, wanted))
        if found.shape != wanted.shape:
            return f"output {index} has the shape {found.shape}, not {wanted.shape}"
        if not np.linalg.norm(found - wanted) <= ROUGH_ERROR * np.linalg.norm(wanted):
            return f"output {index} is off by more than {ROUGH_ERROR:.0%}"
    return None
