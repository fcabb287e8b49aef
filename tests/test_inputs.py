import numpy as np
import pandas as pd
import pytest

import msjax
from msjax import field, flow, kde, mode_clustering, morse_smale

X = np.arange(8.0).reshape(4, 2)
FRAME = pd.DataFrame(X, columns=["a", "b"])

CASES = [
    (lambda: kde([[0, 1], [2, np.nan]]), r"`data` is NaN.* row 1, column 1\. Drop"),
    (lambda: kde(FRAME.assign(b=[0, 1, np.inf, 3])), r"`data` .*infinite at row 2, column 'b'"),
    (lambda: kde(FRAME.assign(a=pd.array([1, None, 2, 3]))), r"missing.* row 1, column 'a'"),
    (
        lambda: kde(pytest.importorskip("polars").DataFrame({"a": [1, 2, None]})),
        r"missing.* row 2, column 'a'",
    ),
    (lambda: kde(np.ma.masked_equal([1, 2, 3], 3)), r"missing.* row 2"),
    (lambda: kde([1, None]), r"missing.* row 1"),
    (lambda: kde([]), r"`data` has no rows"),
    (lambda: kde(FRAME[:0]), r"`data` has no rows"),
    (lambda: kde(FRAME.assign(site=list("wxyz"))), r"`data`.*'site'.*not numeric\. Drop"),
    (lambda: kde([[1, 2], [3, "x"]]), r"`data` is not a number at row 1, column 1"),
    (lambda: kde(np.array(["1", "2"])), r"`data` is not a number at row 0"),
    (lambda: kde([[1, 2], [3]]), r"`data` has rows of unequal lengths, first at row 1"),
    (lambda: kde(X + 1j), r"`data` has the type complex"),
    (lambda: kde(np.zeros((2, 2, 2))), r"`data` has shape \(2, 2, 2\)"),
    (lambda: kde(np.zeros((2, 300))), r"300 columns, and the limit is 256"),
    (lambda: kde([0, 1, 9.9e36], 1), r"`data` lies more than .* row 2"),
    (lambda: kde(X, 0), r"`bandwidth` is not positive"),
    (lambda: kde(X, [1, -1]), r"`bandwidth` is not positive at column 1"),
    (lambda: kde(X, [1, 1, 1]), r"`bandwidth` has shape \(3,\).* 2 columns"),
    (lambda: kde(X, [[1, 2], [2, 1]]), r"`bandwidth` is not symmetric and positive definite"),
    (lambda: kde(X, "auto"), r"`bandwidth` is 'auto'\. Pass one of 'gradient'"),
    (lambda: kde(X, weights=[1, 1, -1, 1]), r"`weights` is negative at row 2"),
    (lambda: kde(X, weights=[0] * 4), r"`weights` are all zero"),
    (lambda: kde(X, weights=[1, 1]), r"`weights` has shape \(2,\).* 4 rows"),
    (lambda: kde(X, method="fast"), r"`method` is 'fast'"),
    (lambda: kde(X)(np.zeros((5, 3))), r"`points` has shape \(5, 3\).* 2 columns"),
    (
        lambda: kde(FRAME)(FRAME.rename(columns={"b": "c"})),
        r"`points` has the columns \['a', 'c'\]",
    ),
    (lambda: kde(X) - kde(X[:, 0]), r"cannot be combined"),
    (lambda: kde(X).sample(None, 10**13), r"GiB of memory.* Lower `n`"),
    (lambda: flow(kde(X), X, bounds=([0, 2], 1)), r"`bounds` has lower > upper at column 1"),
    (lambda: flow(kde(X), X, direction="up"), r"`direction` is 'up'"),
    (lambda: flow(np.sin, X), r"`f` is a ufunc, not a field"),
    (lambda: field(lambda x: x, bounds=(0, [1, 1])), r"`fn` returns shape \(2,\)"),
    (lambda: field(sum, bounds=(0, 1), scale=0), r"`scale` is not positive"),
    (lambda: msjax.flow_lines(kde(X), X, n_points=10**13), r"GiB of memory.* Lower `n_points`"),
    (lambda: mode_clustering(X, persistence=-1), r"`persistence` is too low"),
    (lambda: mode_clustering(X, 0.1, max_modes=3), r"`max_modes` is 3, but the result has 4 rows"),
    (lambda: morse_smale(kde(X), np.empty((0, 2))), r"`points` has no rows"),
]


@pytest.mark.parametrize(("call", "message"), CASES, ids=[message for _, message in CASES])
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_series_of_bandwidths_is_matched_by_name():
    assert kde(FRAME, pd.Series({"b": 2, "a": 1})).bandwidth.tolist() == [1, 2]


def test_changing_the_input_afterwards_changes_no_result():
    data, bandwidth = X.copy(), np.ones(2)
    ms = morse_smale(kde(data, bandwidth), data)
    before = ms.field(X)
    data[:], bandwidth[:] = 0, 9
    np.testing.assert_array_equal(ms.points, X)
    np.testing.assert_array_equal(ms.field(X), before)
