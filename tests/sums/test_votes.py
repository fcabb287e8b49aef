import numpy as np
from scipy.special import softmax

from msjax._sums.sources import Kernels, Sources
from msjax._sums.votes import DISSENT, IGNORED, votes


def test_a_label_wins_where_it_has_nearly_all_of_the_sum():
    random = np.random.default_rng(0)
    groups, z = np.repeat(np.arange(4), 300), random.uniform(-2, 14, (500, 5)) * [1, 0.1, 0, 0, 0]
    points = random.normal(size=(1200, 5)) + 4 * groups[:, None] * np.eye(5)[0]
    precisions, logs = random.uniform(0.5, 1, 1200), np.where(np.arange(1200) % 3, -np.inf, 0)
    leaders = np.array([0, 303, 897, -1])
    sources = Sources(points, np.ones(1200), None, Kernels(precisions, logs))
    won = votes(sources, leaders[groups], z, np.ones(500, bool))

    terms = softmax(logs - precisions * ((z[:, None] - points) ** 2).sum(2) / 2, axis=1)
    shares = terms @ np.eye(4)[groups]
    clear, split = shares.max(1) > 1 - DISSENT + IGNORED, shares.max(1) < 1 - DISSENT - IGNORED
    assert clear.sum() > 100 < split.sum()
    np.testing.assert_array_equal(won[clear], leaders[shares.argmax(1)][clear])
    assert (won[split] == -1).all()
