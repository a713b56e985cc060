"""The shared building blocks, against libraries, closed forms and brute force."""

import pickle

import numpy as np
import pytest
import scipy.stats
import torch
from plain_gtg import plain_ddpm
from problems import DEVICES, VARIABLES, make_problem

from mbolab.bench import Categorical, Context, Integer, Space
from mbolab.methods.blocks import training
from mbolab.methods.blocks.cma import cma_es, fold
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.diffusion import Diffusion
from mbolab.methods.blocks.kernels import Conv5, mish
from mbolab.methods.blocks.labels import ranks
from mbolab.methods.blocks.selection import distinct_sample
from mbolab.methods.blocks.surrogate import Surrogate


@pytest.mark.parametrize("scaling", ["standard", "range"])
@pytest.mark.parametrize("kind", VARIABLES)
def test_codec_round_trip(kind, scaling):
    problem = make_problem(kind)
    codec = Codec(problem.space, problem.x[:3], scaling)  # so few rows that some categories are never seen
    assert codec.decode(codec.encode(problem.x)) == pytest.approx(problem.x, abs=1e-4)


def test_codec_has_design_bench_logits():
    x = np.arange(4.0)[:, None]
    codec = Codec(Space([Categorical(4)]), x)
    logs = np.log(0.6 * np.eye(4) + 0.1)
    assert codec.encode(x) * codec.scale + codec.centre == pytest.approx(logs[:, 1:] - logs[:, :1], abs=1e-6)


def test_a_constant_column_changes_no_other_and_stays_constant():
    problem = make_problem("unbounded")
    x = problem.x.copy()
    x[:, 0] = 0.1
    codec = Codec(problem.space, x, "range")
    assert np.abs(codec.encode(x)).max(axis=0) == pytest.approx([0, 1, 1])
    assert codec.decode(np.ones((1, 3)))[0, 0] == 0.1


def test_codec_does_not_turn_nan_into_a_category():
    problem = make_problem("categorical")
    codec = Codec(problem.space, problem.x)
    with pytest.raises(FloatingPointError):
        codec.decode(np.full((1, codec.dim), np.nan))


def test_ranks_match_scipy():
    y = np.random.default_rng(0).integers(20, size=100).astype(float)
    assert np.array_equal(ranks(y), scipy.stats.rankdata(y) - 1)


@pytest.mark.parametrize(("wanted", "found"), [(5, 5), (30, 30), (60, 60), (100, 60)])
def test_distinct_sample(wanted, found):
    space = Space([Integer(-2, 2), Categorical(4), Integer(1, 3)])
    x = space.check(distinct_sample(space, np.random.default_rng(0), wanted))
    assert len(x) == len(np.unique(x, axis=0)) == found


def sphere(x):
    return (x**2).sum(axis=-1)


def ellipsoid(x):
    return (1e4 ** np.linspace(0, 1, 8) * x.cumsum(axis=-1) ** 2).sum(axis=-1)


@pytest.mark.parametrize("function", [sphere, ellipsoid])
def test_cma_es_converges_as_the_cma_package_does(function):
    import cma

    _, ours = cma_es(lambda x: -function(x), np.ones((64, 8)), 0.5, 150, np.random.default_rng(0))
    theirs = []
    for seed in range(1, 6):
        search = cma.CMAEvolutionStrategy(np.ones(8), 0.5, {"seed": seed, "verbose": -9})
        for _ in range(150):
            points = search.ask()
            search.tell(points, [function(point) for point in points])
        theirs.append(search.result.fbest)
    # Both gain eight or more powers of ten.
    gained = [np.log10(function(np.ones(8)) / np.median(values)) for values in (-ours, theirs)]
    assert gained[0] == pytest.approx(gained[1], rel=0.2)


def test_cma_es_uses_only_the_order_of_fitness():
    ends = [
        cma_es(fitness, np.ones((4, 5)), 0.5, 20, np.random.default_rng(0))[0]
        for fitness in (lambda x: -sphere(x), lambda x: 1 / sphere(x))
    ]
    assert np.array_equal(*ends)


def test_fold_mirrors_into_every_kind_of_limit():
    low, high = np.array([0, 0, -np.inf, -np.inf, 3]), np.array([1, np.inf, 1, np.inf, 3])
    points = np.array([[1.25] * 5, [-0.25] * 5, [2.5] * 5])
    expected = [[0.75, 1.25, 0.75, 1.25, 3], [0.25, 0.25, -0.25, -0.25, 3], [0.5, 2.5, -0.5, 2.5, 3]]
    assert fold(points, low, high).tolist() == expected


def test_gaussian_loss_is_a_negative_log_likelihood():
    problem = make_problem("continuous")
    codec = Codec(problem.space, problem.x)
    model, features = Surrogate(codec, [8], "leaky", 2, gaussian=True), torch.tensor(codec.encode(problem.x[:3]))
    targets = torch.linspace(-5, 5, 4001)
    density = torch.stack([torch.exp(-model.errors(features, target)) for target in targets]) / np.sqrt(2 * np.pi)
    assert torch.trapezoid(density, targets, dim=0).detach().numpy() == pytest.approx(np.ones((2, 3)), abs=1e-3)


def test_mish_matches_torch():
    x = torch.cat([torch.linspace(-30, 30, 999), torch.tensor([-1e4, 1e4])]).requires_grad_()
    ours, theirs = mish(x), torch.nn.functional.mish(x)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x)[0] for y in (ours, theirs)))


@pytest.mark.parametrize("length", [1, 7, 16, 32])
def test_winograd_convolution_matches_torch(length, monkeypatch):
    monkeypatch.setattr(Conv5, "winograd", True, raising=False)
    torch.manual_seed(0)
    layer, x = Conv5(96, 128), torch.randn(3, 96, length, requires_grad=True)
    outputs, upstream = (layer(x), torch.nn.Conv1d.forward(layer, x)), torch.randn(3, 128, length)
    assert "Convolution" not in outputs[0].grad_fn.name()
    torch.testing.assert_close(*outputs, atol=5e-5, rtol=0)
    gradients = [torch.autograd.grad(y, [x, *layer.parameters()], upstream) for y in outputs]
    torch.testing.assert_close(*gradients, atol=5e-4, rtol=0)


class Exact(torch.nn.Module):
    """The ideal denoiser for data that are normal around their condition, or around 0, with deviation 0.15."""

    def __init__(self, prediction):
        super().__init__()
        self.prediction, self.kept = prediction, Diffusion(None, 200).kept.double()

    def forward(self, x, t, condition, conditioned):
        kept, mean = self.kept[t][:, None], (condition * conditioned)[:, None]
        clean = mean + kept.sqrt() * 0.15**2 * (x - kept.sqrt() * mean) / (kept * 0.15**2 + 1 - kept)
        noise = (x - kept.sqrt() * clean) / (1 - kept).sqrt()
        return (noise if self.prediction == "noise" else kept.sqrt() * noise - (1 - kept).sqrt() * clean).float()


@pytest.mark.parametrize("prediction", ["noise", "velocity"])
@pytest.mark.parametrize(("sampler", "steps", "least"), [("ddpm", 200, 0.14), ("ddim", 200, 0.14), ("ddim", 20, 0.1)])
def test_samplers_recover_a_normal_distribution(prediction, sampler, steps, least):
    torch.manual_seed(0)
    diffusion, template = Diffusion(Exact(prediction), 200, prediction), torch.full((4000, 2), 0.9)
    for condition, weight, mean in [(0.2, 1, 0.2), (0.2, 2, 0.4), (None, 2, 0)]:
        x = diffusion.sample(template, torch.tensor([True, False]), condition, weight, steps, sampler)
        assert torch.equal(x[:, 0], template[:, 0])
        assert x[:, 1].mean() == pytest.approx(mean, abs=0.01)
        assert least < x[:, 1].std() < 0.155


def test_ddpm_matches_the_textbook_equations():
    diffusion, samples = Diffusion(Exact("noise"), 200), []
    for sample in (
        lambda *inputs: diffusion.sample(*inputs, 200, "ddpm"),
        lambda *inputs: plain_ddpm(diffusion, *inputs),
    ):
        torch.manual_seed(0)
        samples.append(sample(torch.zeros(50, 2), torch.tensor([True, False]), 0.3, 1.2))
    torch.testing.assert_close(*samples, atol=1e-4, rtol=0)


@pytest.mark.parametrize("prediction", ["noise", "velocity"])
def test_the_ideal_denoiser_has_the_lowest_loss(prediction):
    torch.manual_seed(0)
    clean, diffusion = 0.3 + 0.15 * torch.randn(20_000, 1), Diffusion(Exact(prediction), 200, prediction)
    losses = [diffusion.errors(clean, torch.full((20_000,), mean), 0).mean() for mean in (0.15, 0.3, 0.45)]
    assert np.argmin(losses) == 1


def regression(device, **options):
    torch.manual_seed(0)
    model, x = torch.nn.Linear(3, 1).to(device), torch.randn(64, 3).to(device)
    return training.Phase("line", model, lambda: ((model(x) - x[:, :1]) ** 2).mean(), 40, 0.05, **options)


@pytest.mark.parametrize("device", DEVICES)
def test_training_matches_a_plain_loop(device):
    ours, plain = (regression(device, schedule="cosine", average=0.5, average_from=20) for _ in range(2))
    training.train(Context(device=device), ours)
    optimizer, kept = torch.optim.Adam(plain.model.parameters()), {}
    for step in range(40):
        optimizer.param_groups[0]["lr"] = plain.rate_at(step)
        optimizer.zero_grad()
        plain.loss().backward()
        optimizer.step()
        kept[step] = plain.model.weight.detach().clone()
    torch.testing.assert_close(ours.model.weight, kept[20] / 4 + kept[30] / 4 + kept[39] / 2)


def game(device):
    """A line that chases a rival, which takes two steps towards the data for each of the line's."""
    rival, line = regression(device), torch.nn.Linear(3, 1).to(device)
    partner = training.Partner(rival.model, rival.loss, 0.02, repeats=2, adam={"betas": (0.5, 0.9)})
    return training.Phase(
        "line", line, lambda: (line.weight - rival.model.weight).square().sum(), 40, 0.05, partners=[partner], clip=0.5
    )


@pytest.mark.parametrize("device", DEVICES)
def test_training_with_a_partner_matches_two_plain_optimizers(device):
    ours, plain = game(device), game(device)
    training.train(Context(device=device), ours)
    (rival,) = plain.partners
    first = torch.optim.Adam(rival.model.parameters(), 0.02, betas=(0.5, 0.9))
    second = torch.optim.Adam(plain.model.parameters(), 0.05)
    for optimizer, player in [(first, rival), (first, rival), (second, plain)] * 40:
        optimizer.zero_grad()
        player.loss().backward()
        torch.nn.utils.clip_grad_norm_(player.model.parameters(), 0.5)
        optimizer.step()
    torch.testing.assert_close(ours.players.state_dict(), plain.players.state_dict(), atol=1e-4, rtol=0)


class Saving(Context):
    def __init__(self, saved=None):
        super().__init__()
        self.saved, self.states = saved, []

    def checkpoint(self, state):
        self.states.append(pickle.dumps(state))

    def restore(self):
        return self.saved and pickle.loads(self.saved)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("done", [15, 40, 55, 100, 120])
def test_training_resumes_from_any_checkpoint(done, device, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    whole, resumed = (
        [regression(device, average=0.9), regression(device, schedule="cosine"), game(device)] for _ in range(2)
    )
    training.train(first := Saving(), *whole)
    training.train(second := Saving(first.states[done - 1]), *resumed)
    assert len(second.states) == 120 - done
    torch.testing.assert_close(*([phase.players.state_dict() for phase in phases] for phases in (whole, resumed)))


def test_a_stage_that_is_not_resumable_neither_reads_nor_writes_checkpoints(monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    training.train(first := Saving(), game("cpu"))
    whole, repeated = regression("cpu"), regression("cpu")
    training.train(Context(), whole)
    training.train(second := Saving(first.states[10]), repeated, resumable=False)
    assert second.states == []
    assert torch.equal(whole.model.weight, repeated.model.weight)


def test_a_diverged_loss_is_an_error():
    phase = regression("cpu")
    phase.loss = lambda: phase.model.weight.sum() * float("nan")
    with pytest.raises(FloatingPointError, match="line loss"):
        training.train(Context(), phase)
