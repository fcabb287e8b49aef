import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from msjax._topology.merging import Edges, merge, smallest_first, to_higher

N = 40


def graph(seed):
    random = np.random.default_rng(seed)
    tree = [(k, random.integers(k)) for k in range(1, N)]
    ends = random.permutation(random.permutation(N)[np.r_[tree, random.integers(N, size=(N, 2))]])
    return Edges(ends, np.ones(len(ends), bool)), random


@settings(max_examples=50)
@given(st.integers(0, 2**16))
def test_exits_are_those_of_the_elder_rule_one_edge_at_a_time(seed):
    edges, _ = graph(seed)
    owner, expected = np.arange(N), np.full(N, -1)
    for edge, ends in enumerate(edges.ends):
        elder, younger = sorted(owner[ends])
        if elder != younger:
            owner[owner == younger], expected[younger] = elder, edge
    np.testing.assert_array_equal(merge(edges, np.arange(N), to_higher)[1], expected)


@settings(max_examples=50)
@given(st.integers(0, 2**16), st.floats(0.5, 20))
@example(3071, 4.0)  # A chain of three, whose middle one must not hold back the last.
def test_small_basins_merge_as_if_one_at_a_time(seed, least):
    edges, random = graph(seed)
    owner, weights = np.arange(N), random.lognormal(size=N)
    while len(set(owner)) > 1:
        size, smallest = min((weights[owner == k].sum(), k) for k in set(owner))
        if size >= least:
            break
        pair = next(p for p in owner[edges.ends] if smallest in p and p[0] != p[1])
        owner[np.isin(owner, pair)] = pair.min()
    np.testing.assert_array_equal(
        merge(edges, np.arange(N), smallest_first(weights, least))[0], owner
    )
