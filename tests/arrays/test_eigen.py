import jax
import numpy as np
import pytest

from msjax._arrays.eigen import eigenvectors, krylov_eigenvectors


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 8, 12, 13, 24])
def test_rotations_diagonalise_random_graded_and_degenerate_matrices(d):
    random = np.random.default_rng(d)
    values = random.normal(size=(600, d))
    values[:200] *= 10.0 ** random.uniform(-6, 0, (200, d))
    values[200:400] = values[200:400].round()
    turns = np.linalg.qr(random.normal(size=(600, d, d)))[0]
    matrices = (turns * values[:, None] @ turns.mT).transpose(1, 2, 0)
    found, axes = map(np.asarray, jax.jit(eigenvectors)(matrices))
    sizes = np.maximum(np.linalg.norm(values, axis=1), 1e-9)
    assert (abs(np.einsum("ikm,km,jkm->ijm", axes, found, axes) - matrices) / sizes).max() < 1e-5
    assert abs(np.einsum("kim,kjm->mij", axes, axes) - np.eye(d)).max() < 1e-5


def test_a_krylov_space_holds_the_powers_and_marks_a_lacking_direction():
    random = np.random.default_rng(0)
    half, vector = random.normal(size=(12, 12)), random.normal(size=12)
    matrix, given = (half + half.T) / 10, [vector[:, None], 0 * vector[:, None]]
    values, axes = (np.asarray(a)[..., 0] for a in krylov_eigenvectors(matrix[..., None], given, 2))
    np.testing.assert_allclose(
        axes * values**2 @ axes.T @ vector, matrix @ matrix @ vector, atol=1e-4
    )
    assert np.isclose(values, -1).sum() == 1
