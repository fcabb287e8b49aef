"""The true flow of a kernel density estimate: float64 NumPy and SciPy, with nothing of msjax."""

import warnings

import numpy as np
from scipy.integrate import ODEintWarning, odeint
from scipy.optimize import lsq_linear
from scipy.spatial import KDTree


def true_destinations(data, bandwidth, starts, sign=1, strict=True):
    """Where x' = ±∇log p takes each start, inside the data's box, by LSODA at 1e-9.

    A flow that stalls is an error. If not `strict`, the place where it stalled is returned.
    """
    data, starts = np.asarray(data, float), np.asarray(starts, float)
    centre = data.mean(0)
    bandwidth = np.asarray(bandwidth, float) * np.ones(data.shape[1])
    root = np.linalg.cholesky(bandwidth) if bandwidth.ndim == 2 else np.diag(bandwidth)
    whiten, scale = np.linalg.inv(root), np.linalg.norm(root, axis=1)
    sources = np.ascontiguousarray(whiten @ (data - centre).T)
    halves = (sources**2).sum(0) / 2
    lower, upper = (data.min(0) - centre) / scale, (data.max(0) - centre) / scale
    normals = root / scale[:, None]
    inverse = np.linalg.inv(normals)

    def velocity(u, _):
        z = inverse @ u.clip(lower, upper)
        exponents = z @ sources - halves
        weights = np.exp(exponents - exponents.max())
        push = sign * (sources @ weights / weights.sum() - z)
        # Braking over the last 1e-6 bandwidths before a face keeps the equation continuous.
        limits = 1e6 * (lower - u), 1e6 * (upper - u)
        braked = (normals @ push).clip(*limits)
        if bandwidth.ndim == 2 and (braked != normals @ push).any():
            return lsq_linear(inverse, push, limits, "bvls", tol=1e-14).x
        return braked

    def follow(u):
        # A face can stall the solver, which then returns where it is. A restart frees it.
        for _ in range(100):
            with warnings.catch_warnings(action="ignore", category=ODEintWarning):
                u = odeint(velocity, u, [0, 1e4], rtol=1e-9, atol=1e-9, mxstep=3000)[-1]
            if abs(velocity(u.clip(lower, upper), 0)).max() < 1e-5:
                return u
        if strict:
            raise RuntimeError("The reference flow did not arrive.")
        return u

    # A face can hold a point by a push of 1e-9. Such an extremum stands out by less than
    # rounding error and does not count, so each end is moved a little inward and let go again.
    ends = [follow(u) for u in ((starts - centre) / scale).clip(lower, upper)]
    ends = [follow(u - 1e-5 * np.sign(u)) for u in ends]
    return centre + scale * np.array(ends)


def same_place(found, truth, bandwidth):
    """Whether each found extremum is the true one, to a twentieth of a bandwidth."""
    scale = np.sqrt(np.diag(bandwidth)) if np.ndim(bandwidth) == 2 else bandwidth
    return np.linalg.norm((found - truth) / scale, axis=1) < 0.05


def label_accuracy(labels, truth, bandwidth):
    """The share of points whose label is the commonest in their true basin, and the reverse."""
    places = truth / bandwidth
    basins = np.array([min(near) for near in KDTree(places).query_ball_point(places, 0.05)])
    pairs, counts = np.unique(np.stack([basins, labels], 1), axis=0, return_counts=True)
    best = [[counts[side == value].max() for value in set(side)] for side in pairs.T]
    return min(map(sum, best)) / len(labels)
