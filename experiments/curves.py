"""Distances between boundaries in the plane."""

import numpy as np
from scipy.spatial.distance import cdist, directed_hausdorff

import msjax

SPACING = 5e-4  # Between the points that stand for a curve: far below any distance measured.


def dense_boundary(ms, side):
    found, parts = msjax.boundary(ms, side, n_points=1024), []
    extrema = ms.minima if side == "descending" else ms.maxima
    for curve in np.unique(found.curves):
        points = found.points[found.curves == curve]
        # A curve stops just short of the extremum that it runs into.
        gaps = cdist(points[[0, -1]], extrema)
        ends = np.where(gaps.min(1)[:, None] < 0.15, extrema[gaps.argmin(1)], points[[0, -1]])
        points = np.r_[ends[:1], points, ends[1:]]
        arc = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
        even = np.arange(0, arc[-1] + SPACING, SPACING)
        parts.append(np.transpose([np.interp(even, arc, column) for column in points.T]))
    return np.concatenate(parts)


def hausdorff(a, b):
    return max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])
