"""Batch Bayesian optimization of a function of real vectors: a Gaussian process and qEI, on BoTorch and GPyTorch."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from botorch.acquisition import qLogExpectedImprovement
from botorch.exceptions import InputDataWarning, OptimizationWarning
from botorch.models import SingleTaskGP
from botorch.models.utils.gpytorch_modules import get_matern_kernel_with_gamma_prior
from botorch.optim import optimize_acqf
from botorch.optim.fit import fit_gpytorch_mll_scipy
from botorch.sampling import SobolQMCNormalSampler
from gpytorch.kernels import Kernel
from gpytorch.mlls import ExactMarginalLogLikelihood
from linear_operator.utils.warnings import NumericalWarning

from mbolab.bench import Array, Context


@contextmanager
def quietly() -> Iterator[None]:
    """Without the warnings about capped iterations, added jitter and equal labels. Errors still pass through."""
    with warnings.catch_warnings():
        for category in (InputDataWarning, NumericalWarning, OptimizationWarning):
            warnings.simplefilter("ignore", category)
        yield


def fit_process(
    points: Array, labels: Array, kernel: Kernel, noise_variance: float, iterations: int, device: str
) -> SingleTaskGP:
    """A Gaussian process with fixed noise, given in the labels' units.

    `kernel` is tuned in place by marginal likelihood, so passing it again starts from where this fit ended.
    """
    x, y = (torch.tensor(values, dtype=torch.float64, device=device) for values in (points, labels[:, None]))
    process = SingleTaskGP(x, y, torch.full_like(y, noise_variance), covar_module=kernel)
    if iterations:
        fit_gpytorch_mll_scipy(
            ExactMarginalLogLikelihood(process.likelihood, process).train(), options={"maxiter": iterations}
        )
    return process.eval()


def expected_improvement_search(
    rate: Callable[[Array], Array],
    points: Array,
    labels: Array,
    box: tuple[Array, Array],
    context: Context,
    *,
    rounds: int,
    batch: int,
    noise_variance: float = 0.01,
    label_noise: float = 0.0,
    samples: int = 128,
    raw_starts: int = 128,
    restarts: int = 10,
    iterations: int = 200,
    fit_iterations: int = 100,
) -> tuple[Array, Array]:
    """Maximize `rate` inside `box`. Returns the given points and labels, followed by `rounds * batch` new ones.

    Each round refits a Matérn 5/2 process with a length scale for each coordinate, by at most `fit_iterations` of
    L-BFGS, and then chooses `batch` points jointly. Their expected improvement is estimated from `samples` Sobol
    draws, and climbed for at most `iterations` from the `restarts` most promising of `raw_starts` batches. The climb
    is on its logarithm (Ament et al. 2023), which has the same maximum and no vanishing gradient.

    A new point's label is its rating plus Gaussian noise of deviation `label_noise`. A coordinate whose limits are
    equal stays there.
    """
    low, high = (np.asarray(limit, dtype=float) for limit in box)
    points, labels, free = np.asarray(points, dtype=float), np.asarray(labels, dtype=float), low < high
    width, dim = (high - low)[free], int(free.sum())
    kernel = get_matern_kernel_with_gamma_prior(max(dim, 1))
    cube = torch.tensor([[0.0] * dim, [1.0] * dim], dtype=torch.float64, device=context.device)

    def choose() -> Array:
        unit, seed = (points - low)[:, free] / width, int(context.rng.integers(2**31))
        process = fit_process(unit, labels, kernel, noise_variance, fit_iterations, context.device)
        gain = qLogExpectedImprovement(process, labels.max(), SobolQMCNormalSampler(torch.Size([samples]), seed=seed))
        chosen, _ = optimize_acqf(
            gain,
            cube,
            q=batch,
            num_restarts=restarts,
            raw_samples=max(raw_starts, restarts),
            options={"maxiter": iterations, "seed": seed},
            retry_on_optimization_warning=False,
        )
        return chosen.detach().cpu().numpy()

    for done in range(1, rounds + 1):
        new = np.tile(low, (batch, 1))
        if dim:
            with quietly():
                new[:, free] += choose() * width
        new = np.clip(new, low, high)
        points = np.vstack([points, new])
        labels = np.r_[labels, rate(new) + context.rng.normal(0, label_noise, batch)]
        context.log(done, rounds, best_label=labels.max())
    return points, labels
