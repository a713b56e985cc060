"""The blocks under the baselines, against libraries, closed forms and brute force."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import torch
from problems import DEVICES, VARIABLES, make_problem, score
from torch import distributions

from mbolab.bench import Context
from mbolab.methods.blocks.ascent import ascend
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.cql import Critics, Policy, cql_phase
from mbolab.methods.blocks.diffusion import SdeDiffusion
from mbolab.methods.blocks.distribution import Factorized
from mbolab.methods.blocks.gram import rbf_draws, relu_ntk, relu_ntk_diagonal, ridge_regression
from mbolab.methods.blocks.labels import bin_weights
from mbolab.methods.blocks.networks import Mlp
from mbolab.methods.blocks.proxies import BestWeights, lookahead
from mbolab.methods.blocks.rows import Rows
from mbolab.methods.blocks.settings import AscentSettings, LatentSettings, TargetSettings, TransformerSettings
from mbolab.methods.blocks.surrogate import Surrogate
from mbolab.methods.blocks.training import train
from mbolab.methods.blocks.trajectories import quantile_trajectories
from mbolab.methods.blocks.transformer import Transformer, causal_mask
from mbolab.methods.blocks.vae import LatentCodec, Vae


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def codec_of(kind, encoding="logits"):
    problem = make_problem(kind)
    return Codec(problem.space, problem.x, encoding=encoding)


@pytest.mark.parametrize("encoding", ["raw-logits", "one-hot"])
@pytest.mark.parametrize("kind", VARIABLES)
def test_other_encodings_round_trip_inside_their_limits(kind, encoding):
    x, codec = make_problem(kind).x, codec_of(kind, encoding)
    features, (low, high) = codec.encode(x), codec.limits()
    assert codec.decode(features) == pytest.approx(x, abs=1e-4)
    assert np.all((low - 1e-5 <= features) & (features <= high + 1e-5))


def test_ascent_follows_the_gradient_up_to_the_limits():
    limits = np.array([-np.inf, -0.25]), np.array([np.inf, np.inf])
    ends = ascend(lambda x: x @ torch.tensor([2.0, -1.0]), np.zeros((3, 2)), limits, 5, 0.1, "cpu")
    assert ends == pytest.approx(np.tile([1.0, -0.25], (3, 1)))


def test_adam_ascent_matches_torch():
    points = torch.randn(4, 3)
    ours = ascend(lambda x: x.sin().prod(dim=1), points.numpy(), (-np.inf, np.inf), 30, 0.1, "cpu", "adam")
    optimizer = torch.optim.Adam([points.requires_grad_()], 0.1, maximize=True)
    for _ in range(30):
        optimizer.zero_grad()
        points.sin().prod(dim=1).sum().backward()
        optimizer.step()
    assert ours == pytest.approx(points.detach().numpy(), abs=1e-4)


def test_numbers_and_logits_have_their_own_step_sizes():
    assert AscentSettings(step_size=1, logit_step_size=2).rates(codec_of("mixed")).tolist() == [1, 1, 1, 2, 2]


def test_only_a_target_from_the_data_is_free():
    problem, settings = make_problem("continuous"), TargetSettings(beyond=2)
    assert settings.z_score(problem) == pytest.approx(scipy.stats.zscore(problem.y).max() + 2)
    assert not settings.privileges()
    assert TargetSettings(target="optimum").privileges() == {"optimum"}
    assert TargetSettings(target="hidden-best").privileges() == {"hidden_range"}


def test_each_member_draws_rows_by_its_own_weights():
    weights = np.array([[1.0, 0, 3], [0, 1, 0]])
    _, drawn = Rows(np.zeros((3, 1)), np.arange(3), "cpu", weights).batch(4000)
    shares = [np.bincount(row.int(), minlength=3) / 4000 for row in drawn]
    assert np.array(shares) == pytest.approx(weights / weights.sum(axis=1, keepdims=True), abs=0.02)


def test_bin_weights_follow_the_published_formula():
    y = np.random.default_rng(0).standard_normal(3000)
    counts, edges = np.histogram(y, 20)
    shares, bin_of = counts / len(y), np.digitize(y, edges[1:-1])
    mass = np.exp(edges[1:] / 0.7) * shares / (shares + 0.001)
    assert bin_weights(y, 0.7) == pytest.approx(np.minimum(mass[bin_of] / mass.sum() / shares[bin_of], 5))


def test_quantile_trajectories_take_a_row_from_each_share():
    y = np.random.default_rng(0).permutation(40).astype(float)
    scores = y[quantile_trajectories(y, 200, 8, np.random.default_rng(0))]
    assert np.all(scores // 5 == np.arange(8))
    assert len(np.unique(scores)) == 40


def test_factorized_matches_torch_distributions():
    output = Factorized(codec_of("mixed", "one-hot"), deviation=0.5)  # 3 numbers, then 3 categories and 1
    outputs = torch.randn(7).expand(4000, -1)
    normal, category = (
        distributions.Normal(outputs[:, :3], 0.5),
        distributions.OneHotCategorical(logits=outputs[:, 3:6]),
    )
    x = output.sample(outputs)
    expected = normal.log_prob(x[:, :3]).sum(dim=1) + category.log_prob(x[:, 3:6]) + 1.5 * np.log(2 * np.pi)
    torch.testing.assert_close(output.log_prob(outputs, x), expected)
    mean = torch.cat([outputs[0, :3], category.probs[0], torch.ones(1)])
    for draws in (x, output.relax(outputs, 0.01)):
        torch.testing.assert_close(draws.mean(dim=0), mean, atol=0.03, rtol=0)
    assert x[:, :3].std(dim=0).numpy() == pytest.approx(0.5, abs=0.02)
    assert torch.equal(output.sample(outputs, 0)[:, 3:6], category.mode)


def test_the_vae_loss_bounds_the_evidence():
    vae, x = Vae(Factorized(codec_of("categorical", "one-hot")), 1, [8]).requires_grad_(False), torch.zeros(1, 23)
    x[0, ::4] = 1
    mean, log_deviation = vae.encode(x)
    posterior, prior = distributions.Normal(mean, log_deviation.exp()), distributions.Normal(0, 1)
    torch.testing.assert_close(vae.terms(x)[1], distributions.kl_divergence(posterior, prior)[0])
    z = torch.linspace(-6, 6, 601)
    evidence = torch.trapezoid((vae.likelihood.log_prob(vae.decode(z[:, None]), x) + prior.log_prob(z)).exp(), z).log()
    assert 0 < evidence + vae.losses(x, noise=torch.randn(4000, 1, 1)).mean() < 0.5


@pytest.mark.parametrize("device", DEVICES)
def test_a_latent_codec_recovers_categories(device):
    problem = make_problem("categorical")
    codec = LatentCodec(problem, LatentSettings(latent=16, latent_steps=200), Context(device=device))
    assert np.mean(codec.decode(codec.encode(problem.x)) == problem.x) > 0.99


def test_transformer_matches_torch():
    ours, tokens = Transformer(TransformerSettings(width=8, layers=1, heads=2, feed_forward=12)), torch.randn(3, 5, 8)
    theirs, layer = (
        torch.nn.TransformerEncoderLayer(8, 2, 12, 0, "gelu", batch_first=True, norm_first=True),
        ours.layers[0],
    )
    theirs.self_attn.in_proj_weight, theirs.self_attn.in_proj_bias = layer.project[1].weight, layer.project[1].bias
    theirs.self_attn.out_proj, theirs.linear1, theirs.linear2 = layer.mix, layer.feed[1], layer.feed[3]
    expected = ours.norm(theirs(tokens, torch.nn.Transformer.generate_square_subsequent_mask(5)))
    torch.testing.assert_close(ours(tokens, causal_mask(tokens)), expected)


def test_lookahead_matches_finite_differences():
    model, (x, data) = Surrogate(codec_of("continuous"), [4], "silu", 2).double(), torch.randn(2, 5, 3).double()
    tensors, y, knobs = model.tensors(), torch.randn(5).double(), torch.ones(2, 5).double().requires_grad_()

    def loss(weights):
        return (weights * model.errors(x, y)).sum()

    def error_after(weights):
        stepped = [t - 0.1 * g for t, g in zip(tensors, torch.autograd.grad(loss(weights), tensors), strict=True)]
        return model.errors(data, y, stepped).mean(dim=1).sum().item()

    expected = [
        (error_after(knobs + nudge) - error_after(knobs)) / 1e-7 for nudge in 1e-7 * torch.eye(10).view(10, 2, 5)
    ]
    found = lookahead(model, tensors, loss(knobs), knobs, 0.1, (data, y))
    assert found.flatten().tolist() == pytest.approx(expected, abs=1e-5)


def test_each_member_keeps_its_own_best_weights():
    model, x = Surrogate(codec_of("continuous"), [], "relu", 2).requires_grad_(False), torch.randn(2, 30, 3)
    best = BestWeights(model, x, x[..., 0] + 4)
    for slopes in ([[2.0, 0, 0], [0, 1, 0]], [[1.0, 1, 0], [3, 1, 0]], [[-1.0, 0, 0], [1, 0, 2]]):
        model.weights[0].copy_(torch.tensor(slopes)[..., None])
        best.check()
    assert best.kept[0][..., 0].tolist() == [[2, 0, 0], [3, 1, 0]]


def test_the_tangent_kernel_is_that_of_a_wide_network():
    x, sizes, kernels = torch.randn(4, 3), [3, 300, 300, 1], []
    for _ in range(20):
        weights = [torch.randn(a, b, requires_grad=True) for a, b in itertools.pairwise(sizes)]
        hidden = x
        for layer, weight in enumerate(weights):
            hidden = (hidden.relu() if layer else hidden) @ weight / len(weight) ** 0.5
        rows = [torch.autograd.grad(output, weights, retain_graph=True) for output in hidden]
        jacobian = torch.stack([torch.cat([part.flatten() for part in row]) for row in rows])
        kernels.append(jacobian @ jacobian.T)
    exact = relu_ntk(x, x, depth=2)
    torch.testing.assert_close(torch.stack(kernels).mean(dim=0), exact, atol=0.07 * exact.max().item(), rtol=0)
    x = x.double()
    for diagonal in (relu_ntk(x, x).diagonal(), relu_ntk_diagonal(x)):
        torch.testing.assert_close(diagonal, 6 / 32 * x.square().sum(dim=1) / 3, atol=0, rtol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("centres", [None, 20])
def test_ridge_regression_matches_scikit_learn(centres, device):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge

    def kernel(a, b):
        return torch.exp(-torch.cdist(a, b).square())

    x = torch.randn(1100 if centres else 60, 3).double()
    y, basis = x[:, 0].sin(), x[:centres]
    features = Nystroem(gamma=1, n_components=len(basis)).fit(basis.numpy()).transform(x.numpy())
    expected = Ridge(0.1, fit_intercept=False).fit(features, y.numpy()).predict(features)
    coefficients = ridge_regression(kernel, x.to(device), y.to(device), 0.1, centres and basis.to(device)).cpu()
    assert (kernel(x, basis) @ coefficients).numpy() == pytest.approx(expected, abs=1e-6)


def test_rbf_draws_have_the_kernel_as_their_covariance():
    from sklearn.gaussian_process.kernels import RBF

    points, scales = torch.randn(4, 2), torch.tensor([1.0, 3.0])
    draws = rbf_draws(points.expand(8000, -1, -1), scales.expand(8000, -1))
    assert np.cov(draws.numpy().T) == pytest.approx(RBF([1, 3])(points.numpy()), abs=0.05)


class Exact(torch.nn.Module):
    """The ideal denoiser for data that are normal around their condition, or around 0, with deviation 0.5."""

    def __init__(self, prediction):
        super().__init__()
        self.prediction = prediction

    def forward(self, x, t, condition, conditioned):
        kept, mean = torch.exp(-0.01 * t - 19.99 * t**2 / 2)[:, None], (condition * conditioned)[:, None]
        residual = (x - kept.sqrt() * mean) / (kept / 4 + 1 - kept)
        noise, clean = (1 - kept).sqrt() * residual, mean + kept.sqrt() / 4 * residual
        return noise if self.prediction == "noise" else kept.sqrt() * noise - (1 - kept).sqrt() * clean


@pytest.mark.parametrize("prediction", ["noise", "velocity"])
def test_the_sde_recovers_a_normal_distribution(prediction):
    diffusion = SdeDiffusion(Exact(prediction), (0.01, 20), prediction)
    for weight in (1, 3):
        x = diffusion.sample(torch.randn(4000, 1), 0.7, weight, 200)
        assert (x.mean(), x.std()) == pytest.approx((0.7 * weight, 0.5), abs=0.03)
    clean = 0.7 + 0.5 * torch.randn(20_000, 1)
    assert np.argmin([diffusion.errors(clean, torch.full((20_000,), mean), 0).mean() for mean in (0, 0.7, 1.4)]) == 1


def test_the_policy_density_matches_torch():
    policy, states = Policy(2, 3, [8]).double(), torch.randn(5, 2).double()
    mean, log_deviation = policy.network(states).chunk(2, dim=-1)
    squashed = distributions.TransformedDistribution(
        distributions.Normal(mean, log_deviation.exp()), distributions.TanhTransform()
    )
    actions, density = policy.sample(states, 4)
    torch.testing.assert_close(density, squashed.log_prob(actions).sum(dim=-1))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("penalty", "least", "most"), [(0, 0.75, 1), (5, -0.2, 0.4)])
def test_cql_seeks_reward_but_keeps_to_the_actions_that_it_has_seen(penalty, least, most, device):
    def batch():
        states, actions = torch.zeros(64, 1, device=device), 0.4 * torch.rand(64, 1, device=device) - 0.2
        return states, actions, 5 * actions[:, 0], states

    policy, critics = Policy(1, 1, [16]).to(device), Critics(1, 1, [16]).to(device)
    train(Context(), cql_phase(policy, critics, batch, 200, 0.03, discount=0.5, penalty=penalty, draws=3))
    assert least < policy(torch.zeros(1, 1, device=device)).item() <= most


def test_the_plugin_in_the_manual_climbs():
    page = (Path(__file__).parent.parent / "docs" / "baselines.md").read_text(encoding="utf-8")
    exec(page.split("```python")[1].split("```")[0], names := {"__name__": __name__})
    method, problem = names["AbsoluteError"](), make_problem("continuous")
    model = method.fit(problem, method.FitSettings(hidden=(16,), max_steps=100), Context())
    designs = method.propose(problem, model, method.ProposeSettings(step_size=0.05), 4, Context())
    assert score(problem.space, designs).min() - 10 > problem.y.max()


def test_members_are_independent_networks():
    network, x = Mlp([3, 4, 2], "relu", members=2), torch.randn(5, 3)
    first, second, first_bias, second_bias = (tensor[1] for tensor in network.tensors())
    torch.testing.assert_close(network.outputs(x)[1], (x @ first + first_bias).relu() @ second + second_bias)
