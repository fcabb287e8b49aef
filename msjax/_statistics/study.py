"""The design of a study: which replicates are in which groups."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from .._inputs.categories import Categories


class Study(NamedTuple):
    """A unit is the rows of one replicate in one group. Units go in the order of their blocks.

    A replicate that is in several groups is a block. All other units together are one more.
    Where the groups do not differ, they could as well have been dealt otherwise within each block.
    """

    units: Int[np.ndarray, " n"]  # Each row's.
    groups: Int[np.ndarray, " u"]
    replicates: Int[np.ndarray, " u"]
    blocks: Int[np.ndarray, " u"]


def study_of(groups: Categories, replicates: Categories) -> Study:
    """Or an error that says why it cannot be tested."""
    count = len(groups.names)
    pairs, units = np.unique(
        np.asarray(replicates.codes * count + groups.codes), return_inverse=True
    )
    replicate, group = np.divmod(pairs, count)
    if (sizes := np.bincount(group)).min() < 2:
        raise ValueError(
            f"The group {groups.names[sizes.argmin()]!r} has one replicate, so nothing shows how "
            "much its replicates vary. Each group needs two. If the rows are independent, or the "
            "question is about these replicates alone, leave out `replicates`."
        )
    paired = np.bincount(replicate)[replicate] > 1
    blocks = np.unique(np.where(paired, replicate, -1), return_inverse=True)[1]
    # Each block can compare its groups, and groups can be compared through others.
    holds = np.zeros((blocks.max() + 1, count))
    holds[blocks, group] = 1
    linked = np.linalg.matrix_power(holds.T @ holds > 0, count)[0]
    if not linked.all():
        raise ValueError(
            f"The groups {groups.names[0]!r} and {groups.names[linked.argmin()]!r} cannot be "
            "compared: replicates are paired, but no pairing leads from one to the other. "
            "Compare the groups that share replicates apart."
        )
    if len(group) - len(holds) < count:
        raise ValueError(
            "The pairings leave no replicate to show how much replicates vary. "
            "Add replicates, or give each sample a label of its own in `replicates`."
        )
    order = np.argsort(blocks, stable=True)
    return Study(np.argsort(order)[units], group[order], replicate[order], blocks[order])
