"""Overlaps of rotated boxes and crops of rotated regions, from their definitions in float64."""

import math

import numpy as np


def turning(angle):
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def corners(box):
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    return box[:2] + (square * box[2:4]) @ turning(box[4]).T


def holds(box, point):
    return np.all(np.abs((point - box[:2]) @ turning(box[4])) <= box[2:4] / 2)


def crossings(ours, theirs):
    for a, b in zip(ours, np.roll(ours, 1, 0), strict=True):
        for c, d in zip(theirs, np.roll(theirs, 1, 0), strict=True):
            along = np.linalg.solve(np.stack([b - a, c - d], 1), c - a)
            if np.all((along >= 0) & (along <= 1)):
                yield a + along[0] * (b - a)


def polygon_iou(one, other):
    """The overlap's vertices are corners and crossings. The boxes must not be parallel."""
    points = [p for p in corners(one) if holds(other, p)]
    points += [p for p in corners(other) if holds(one, p)]
    points += crossings(corners(one), corners(other))
    if not points:
        return 0
    centred = np.array(points) - np.mean(points, 0)
    x, y = centred[np.argsort(np.arctan2(centred[:, 1], centred[:, 0]))].T
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    return area / (one[2] * one[3] + other[2] * other[3] - area)


def gaussian_iou(one, other):
    """One less the Hellinger distance between Gaussians with the boxes' moments."""
    first, second = (
        turning(b[4]) @ np.diag(b[2:4] ** 2 / 12) @ turning(b[4]).T for b in (one, other)
    )
    mean, apart, det = (first + second) / 2, one[:2] - other[:2], np.linalg.det
    distance = apart @ np.linalg.solve(mean, apart) / 8
    distance += math.log(det(mean) / math.sqrt(det(first) * det(second))) / 2
    return 1 - math.sqrt(1 - math.exp(-distance))


def upright_iou(one, other):
    sides = np.maximum(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0)
    areas = np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2])
    return sides.prod() / (areas - sides.prod())


def sample(image, y, x):
    """RoiAlign's: a point up to a pixel outside takes the edge, and one further out is zero."""
    _, height, width = image.shape
    if not (-1 <= y <= height and -1 <= x <= width):
        return np.zeros(len(image))
    rows = np.maximum(1 - np.abs(np.arange(height) - np.clip(y, 0, height - 1)), 0)
    columns = np.maximum(1 - np.abs(np.arange(width) - np.clip(x, 0, width - 1)), 0)
    return np.einsum("chw,h,w->c", image, rows, columns)


def crop(image, box, cells, samples, reduce=np.mean):
    """`box` is a centre, sides and an angle, in the map's pixels. `cells` is rows and columns."""
    counts = [samples or math.ceil(side / n) for side, n in zip(box[3:1:-1], cells, strict=True)]
    down, right = (
        ((np.arange(n * count) + 0.5) / (n * count) - 0.5) * side
        for n, count, side in zip(cells, counts, box[3:1:-1], strict=True)
    )
    back = turning(-box[4])
    values = [sample(image, *(box[:2] + back @ (x, y))[::-1]) for y in down for x in right]
    by_cell = np.reshape(values, (cells[0], counts[0], cells[1], counts[1], -1))
    return np.float32(reduce(by_cell, (1, 3)).transpose(2, 0, 1))
