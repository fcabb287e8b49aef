"""Sums, differences and multiples of fields."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from .._arrays.algebra import matmul
from .._arrays.entry import entry
from .._arrays.namespace import Array, Scalar, constant, namespace
from .._arrays.precise import Precise
from .._arrays.pytree import static
from .._inputs.types import Columns
from .._sums.gaussian_sum import Accuracy
from .._sums.moments import NOT_ASKED
from .abstract import AbstractField, Jet
from .frame import ON_AXES


class WeightedTerms(AbstractField):
    """Σ coefficient × term, in the first term's coordinates."""

    terms: tuple[AbstractField, ...]
    coefficients: Float[Array, " k"]  # Of each term's `level`, so that they are at most about 1.
    maps: Float[Array, "k d d"]  # A term's coordinates are z @ map + shift.
    shifts: Float[Array, "k d"]
    sign: int = static()
    decays: bool = static()

    @classmethod
    @entry()
    def of(cls, terms: list[AbstractField], *coefficients: Scalar) -> Self:
        first, columns = terms[0], _common_columns(terms)
        placings = [(term.unit, term.frame, term.corners) for term in terms]
        xp = namespace(*coefficients, *jax.tree.leaves(placings))
        maps, shifts = map(xp.stack, zip(*(first.frame.into(t.frame) for t in terms), strict=True))
        # One unit of the frame must not be longer than any term's.
        shrink = constant(xp.linalg.norm(constant(maps), 2, axis=(1, 2)).max())
        factors, units = xp.asarray(coefficients, float), xp.stack([term.unit for term in terms])
        unit = constant((units + xp.log(xp.where(factors == 0, 1, abs(factors)))).max())
        known = len(terms) == 1 and namespace(*coefficients) is np
        sign = first.sign * int(np.sign(coefficients[0])) if known else 0
        if sign:
            unit = first.unit + np.log(abs(coefficients[0]))
        frame = replace(first.frame, scale=first.frame.scale / shrink)
        corners = reduce(_around, [term.corners for term in terms])
        baseline = sum(c * term.baseline for c, term in zip(coefficients, terms, strict=True))
        each = tuple(terms), factors * xp.exp(units - unit), maps / shrink, shifts
        decays = all(term.decays for term in terms)
        return cls(frame, corners, unit, baseline, columns, *each, sign, decays)

    @property
    def exact(self) -> bool:
        return any(term.exact for term in self.terms)

    def _tuned(self, evaluations: float, accuracy: Accuracy, exact: bool) -> Self:
        terms = tuple(term._tuned(evaluations, accuracy, exact) for term in self.terms)
        return replace(self, terms=terms)

    def facing(self, direction: Scalar) -> Self:
        signs = namespace(self.coefficients).sign(self.coefficients)
        terms = tuple(term.facing(direction * signs[k]) for k, term in enumerate(self.terms))
        return replace(self, terms=terms)

    @property
    def detail(self) -> int:
        return max(term.detail for term in self.terms)

    def summits(self, z: Float[Array, "m d"], direction: Scalar) -> Float[Array, "m d"]:
        first, *others = self.terms  # A lone term has these coordinates.
        return z if others else first.summits(z, direction * self.coefficients[0])

    def height(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        heights = [term.height(self._within(k, z)) for k, term in enumerate(self.terms)]
        if self.sign:
            return self.sign * self.terms[0].sign * heights[0]
        levels = [term.level(height) for term, height in zip(self.terms, heights, strict=True)]
        return (self.coefficients * jnp.stack(levels)).sum()

    def jet(self, z: Float[Array, "m d"], mask: Bool[Array, " m"], derivatives: int = 2) -> Jet:
        xp, terms, maps = namespace(z), self.terms, self.maps
        jets = [term.jet(self._within(k, z), mask, derivatives) for k, term in enumerate(terms)]
        # The largest term is factored out, so that tails keep their direction.
        sizes = xp.where(self.coefficients == 0, 1e-30, abs(self.coefficients))
        logs = xp.stack([jet.log_scale for jet in jets]) + xp.log(sizes)[:, None]
        log_scale = reduce(xp.logaddexp, logs)
        shares = xp.exp(logs - log_scale)
        shares = shares / shares.sum(0) * xp.sign(self.coefficients)[:, None]

        def total(part: Callable[[int, Jet], Array], shares: Array = shares) -> Array:
            return reduce(xp.add, [(part(k, jet).T * shares[k]).T for k, jet in enumerate(jets)])

        def hessian(k: int, jet: Jet) -> Array:
            return matmul(matmul(maps[k], terms[k].scaled_hessian(jet)), maps[k].T)

        jet = Jet(
            log_scale,
            total(lambda _, jet: jet.value),
            total(lambda k, jet: matmul(jet.gradient, maps[k].T)) if derivatives else NOT_ASKED,
            total(hessian) if derivatives > 1 else NOT_ASKED,
            total(lambda _, jet: jet.value_error, abs(shares)),
            total(lambda _, jet: jet.gradient_error, abs(shares)),
            reduce(xp.minimum, [jet.reach for jet in jets]),
        )
        logarithmic = self.decays and derivatives > 1
        return jet._replace(curvature=jet.curvature - jet.outer) if logarithmic else jet

    def bulk(self) -> Precise:
        return reduce(_around, [term.bulk() for term in self.terms])

    def _within(self, k: int, z: Array) -> Array:
        return matmul(z, self.maps[k]) + self.shifts[k]


def _around(a: Precise, b: Precise) -> Precise:
    """The corners of the box around two others."""
    farther = (a - b) * np.array([[-1], [1]]) > 0
    return jax.tree.map(partial(namespace(farther).where, farther), a, b)


def _common_columns(terms: list[AbstractField]) -> Columns:
    names = {term.columns for term in terms} - {None}
    if len(names) > 1 or any(term.dimension != terms[0].dimension for term in terms):
        given = " and ".join(str(list(t.columns or range(t.dimension))) for t in terms)
        raise ValueError(
            f"Fields with the columns {given} cannot be combined. "
            "Give both the same columns, in the same order."
        )
    if not all(terms[0].frame.is_like(term.frame) for term in terms[1:]):
        raise ValueError("Fields on different domains cannot be combined. Give both the same one.")
    if len(terms) > 1 and any(term.frame.axes is not None for term in terms):
        raise ValueError(f"A field cannot be added to another if {ON_AXES}")
    return next(iter(names), None)
