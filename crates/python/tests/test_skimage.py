from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import feature
from sklearn.mixture import GaussianMixture

import cfk_gpu

random = np.random.default_rng(0)
CENTRES = 3 * random.standard_normal((5, 12))
DATA = CENTRES[random.integers(5, size=3000)] + random.standard_normal((3000, 12))


def error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


@pytest.mark.parametrize("options", [{}, {"improved": True}, {"improved": True, "alpha": 0.3}])
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f8", 0), ("f8", 1e5)])
@pytest.mark.parametrize(("modes", "rows"), [(1, 10), (8, 1), (8, 1000)])
def test_vectors_are_scikit_images(options: dict[str, Any], dtype: str, offset: float, modes: int, rows: int) -> None:
    data = (DATA + offset).astype(dtype)
    gmm = GaussianMixture(modes, covariance_type="diag", random_state=0).fit(data[1000:])
    ours, theirs = (module.fisher_vector(data[:rows], gmm, **options) for module in (cfk_gpu, feature))
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert error(ours, theirs) < 1e-3


def test_a_changed_mixture_gives_a_changed_vector() -> None:
    gmm = cfk_gpu.learn_gmm(DATA, n_modes=5)
    for _ in range(2):
        assert error(cfk_gpu.fisher_vector(DATA[:50], gmm), feature.fisher_vector(DATA[:50], gmm)) < 1e-3
        gmm.means_ += 0.5


def test_the_encoder_can_follow_scikit_image() -> None:
    gmm = feature.learn_gmm(DATA, n_modes=5)
    (ours,) = cfk_gpu.FisherEncoder.from_gmm(gmm, convention="skimage", precision="f32").transform([DATA[:50]])
    assert error(ours, feature.fisher_vector(DATA[:50], gmm, improved=True)) < 1e-3


@pytest.mark.parametrize("scale", [1, np.logspace(-2, 3, 12)])
def test_mixtures_are_as_likely_as_scikit_images(scale: float | np.ndarray) -> None:
    arrays = np.array_split(DATA * scale + 1e5, 7)
    arguments = {"covariance_type": "diag", "n_init": 3, "random_state": 0}
    ours, theirs = (module.learn_gmm(arrays, n_modes=5, gm_args=arguments) for module in (cfk_gpu, feature))
    assert ours.score(arrays[0]) > theirs.score(arrays[0]) - 0.01


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "start",
    [
        {"init_params": "random_from_data", "random_state": 1},
        {"weights_init": np.full(5, 0.2), "means_init": CENTRES, "precisions_init": np.ones((5, 12))},
    ],
)
def test_em_takes_the_same_steps_from_the_same_start(start: dict[str, Any]) -> None:
    arguments = start | {"covariance_type": "diag", "reg_covar": 0.5, "max_iter": 2, "warm_start": True}
    ours, theirs = (module.learn_gmm(DATA, n_modes=5, gm_args=arguments).fit(DATA) for module in (cfk_gpu, feature))
    for name in ["weights_", "means_", "covariances_", "precisions_cholesky_", "lower_bound_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("function", "arguments", "options"),
    [
        ("learn_gmm", ["text"], {}),
        ("learn_gmm", [[[1.0]]], {}),
        ("learn_gmm", [[DATA, DATA[0]]], {}),
        ("learn_gmm", [[DATA, DATA[:, :2]]], {}),
        ("learn_gmm", [DATA], {"n_modes": 0}),
        ("learn_gmm", [DATA], {"gm_args": {"covariance_type": "full"}}),
        ("learn_gmm", [DATA[:3]], {}),
        ("fisher_vector", [DATA.tolist(), GaussianMixture()], {}),
        ("fisher_vector", [DATA, "gmm"], {}),
        ("fisher_vector", [DATA, GaussianMixture(covariance_type="diag")], {"improved": True, "alpha": 1}),
        ("fisher_vector", [DATA[:, :2], GaussianMixture(covariance_type="diag").fit(DATA)], {}),
        ("fisher_vector", [DATA * np.nan, GaussianMixture(covariance_type="diag").fit(DATA)], {}),
    ],
)
def test_errors_have_the_same_types(function: str, arguments: list[Any], options: dict[str, Any]) -> None:
    def raised(module: object) -> str:
        return pytest.raises(Exception, getattr(module, function), *arguments, **options).typename  # noqa: B017

    assert raised(cfk_gpu) == raised(feature)
