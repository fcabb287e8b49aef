"""Ascents in the resampled copies of a clustering's density."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .._arrays.keys import bin_keys, distinct_bins, mix, representatives
from .._arrays.loops import roots
from .._arrays.namespace import Array, Scalar
from .._fields.abstract import Jet
from .._fields.copies import Copies
from .._fields.density import Density
from .._flow.loop import Flows, follow, start_flows
from .._topology.side import Side

MET = 0.12  # Two flows in a bin this wide have met, unless they are drawing apart.
STEP_ERROR = 0.06  # A resample moves a flow by far more. This changes about one flip in a hundred.
SAME_END = 0.05  # Ends in a bin this wide have one label.


class Resamples(NamedTuple):
    side: Side[Density]
    copies: Copies
    safe: Float[Array, "k sets"]  # Above this height, an ascent can no longer leave each cluster.

    @property
    def sets(self) -> int:
        return self.copies.drawn.shape[1]

    def ends(
        self, starts: Array, members: Array, enough: Scalar = np.inf
    ) -> Float[Array, "m members d"]:
        """Where each start's ascent ends in each of these resamples, or is high `enough`."""

        def jet(flows: Flows, real: Array) -> Jet:
            return self.copies.jet(flows.position, real, members[flows.notes % len(members)])

        def join(flows: Flows, accepted: Array, _: Jet) -> tuple[Flows, Array]:
            """Flows soon gather on ridges. Of those that meet in a resample, one goes on."""
            sets = (flows.notes % len(members)).astype(np.uint32)
            keys = bin_keys(flows.position, MET) ^ mix(sets)
            first = flows.notes[representatives(keys, accepted & (flows.rising == 0))]
            high = accepted & (flows.height > tops[flows.notes])
            # Those that start high enough stay put, so that they are labelled only once.
            stay = (high & (flows.steps == 1))[:, None]
            position = np.where(stay, starts[flows.notes // len(members)], flows.position)
            return flows._replace(position=position, notes=first), high | (first != flows.notes)

        numbers = np.arange(len(starts) * len(members))
        tops = np.broadcast_to(enough, (len(starts), len(members))).ravel()
        flows = start_flows(np.repeat(starts, len(members), 0), numbers)
        land = self.side.basins.land
        flows = follow(land, flows, numbers >= 0, evaluate=jet, watch=join, step_error=STEP_ERROR)
        ends = flows.position[roots(flows.notes)]
        return ends.reshape(len(starts), len(members), starts.shape[1])

    def labels(self, z: Float[Array, "*m d"]) -> Int[Array, "*m"]:
        """The cluster of the sample's own density that each point is in."""
        flat = z.reshape(-1, z.shape[-1])
        rows, place = distinct_bins(flat, SAME_END)
        return self.side.reached(flat[rows])[0][place].reshape(z.shape[:-1])

    def flips(self, starts: Array, labels: Array, members: Array) -> Array:
        """Whether each resample takes each start to a mode that lies outside its cluster."""
        found = self.labels(self.ends(starts, members, self.safe[labels][:, members]))
        return (found != labels[:, None]) & (found >= 0)
