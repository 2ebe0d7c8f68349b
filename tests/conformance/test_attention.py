"""Attention's masks, caches and windows in every combination, against ONNX's reference."""

import functools
from itertools import product

import numpy as np

from tests.conformance.batch import Batch
from tests.conformance.common import floats

QUERIES, KEYS, PAST = 4, 6, 3


def masks(keys):
    """Each but the first shuts out a whole row."""
    allowed = floats(2, 1, QUERIES, keys, seed=4) > -0.5
    allowed[1, 0, 2] = False
    added = np.where(allowed[1, 0], floats(QUERIES, keys), np.float32(-np.inf))
    return [None, allowed, added, allowed[..., :-1]]


@functools.cache
def combinations():
    batch = Batch(25)
    q, k, v = floats(2, 4, QUERIES, 8), floats(2, 2, KEYS, 8, seed=1), floats(2, 2, KEYS, 5, seed=2)
    past = [floats(2, 2, PAST, 8, seed=3), floats(2, 2, PAST, 5, seed=3)]
    caches = [[], past, [None, None, np.array([5, 2])], [None, None, np.array([0, KEYS])]]
    windows = [(-1, -1), (1, -1), (0, 2), (2**40, 0)]
    for number, (cache, (left, right), causal) in enumerate(product(caches, windows, [0, 1])):
        for mask in masks(KEYS + PAST * (cache is past))[number // 2 % 2 :: 2]:
            batch.add(
                "Attention",
                *(q, k, v, mask, *cache),
                outputs=4,
                constants=[3] if number % 3 == 0 else [],
                is_causal=causal,
                left_window_size=left,
                right_window_size=right,
                qk_matmul_output_mode=2 + causal,
            )
    return batch, batch.by_onnx_reference()


def test_like_onnxs_reference(device, tmp_path):
    batch, expected = combinations()
    batch.check(device, tmp_path, expected)


def test_a_query_past_the_last_key_of_its_window_gives_zeros(device, tmp_path):
    batch, values = Batch(25), np.array([3, 5], np.float32).reshape(1, 1, 2, 1)
    batch.add(
        "Attention",
        floats(1, 1, 4, 2),
        floats(1, 1, 2, 2),
        values,
        left_window_size=0,
        right_window_size=0,
    )
    batch.check(device, tmp_path, [np.array([3, 5, 0, 0], np.float32).reshape(1, 1, 4, 1)])
