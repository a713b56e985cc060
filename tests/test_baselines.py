"""What makes each baseline that method, and not another under its name."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
import torch
from problems import DEVICES, Fitted, make_problem, score

from mbolab.bench import Categorical, Context, InputError, Problem, Real, Space
from mbolab.methods.baselines import bonet, cbas, expt, fgm, ict, match_opt, nemo, pgs, ram, roma, tri_mentoring
from mbolab.methods.baselines.models.nemo import BinnedSurrogate
from mbolab.methods.blocks.ascent import slope
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.gram import relu_ntk
from mbolab.methods.blocks.labels import standardize
from mbolab.methods.blocks.rows import Rows
from mbolab.methods.blocks.surrogate import Rater, Surrogate

SMALL = {"hidden": (32,), "max_steps": 100, "learning_rate": 0.02}
FAR = {"step_size": 0.05, "ascent_steps": 40}
TRANSFORMER = {"width": 16, "layers": 1, "heads": 2, "feed_forward": 16, "learning_rate": 0.02}

#: Settings at which a method learns a plain slope, and the percentile of the data that its median must reach.
LEARNERS = {
    "screen": ({"steps": 150, "pool": 2000}, 97),
    "grad-ascent": (SMALL | {"step_size": 0.1}, 97),
    "grad-ascent-mean": (SMALL | {"step_size": 0.1}, 97),
    "grad-ascent-min": (SMALL | {"step_size": 0.1}, 97),
    "cma-es": (SMALL | {"generations": 20}, 97),
    "bo-qei": (SMALL | {"rows": 8, "rounds": 3, "batch": 8, "samples": 16, "iterations": 10, "fit_iterations": 3}, 97),
    "reinforce": (SMALL | {"iterations": 40, "policy_rate": 0.1}, 97),
    "coms": (SMALL | {"ascent_steps": 3, "gap_limit": 3}, 97),
    "nemo": (SMALL | FAR | {"bins": 8}, 97),
    "roma": (SMALL | FAR | {"perturbation_steps": 1, "adaptation_steps": 1}, 97),
    "iom": (SMALL | {"representation": 8, "discriminator": (8,), "particles": 16}, 97),
    "bdi": (FAR | {"centres": 64}, 97),
    "ict": (SMALL | FAR | {"teaching_steps": 5}, 97),
    "tri-mentoring": (SMALL | FAR, 97),
    "fgm": (SMALL | FAR, 97),
    "match-opt": (SMALL | FAR, 97),
    "ram": (SMALL | FAR | {"lists": 100}, 97),
    "cbas": (SMALL | {"prior_steps": 100, "latent": 4, "rounds": 5, "round_steps": 20, "round_rate": 0.01}, 85),
    "mins": (SMALL | {"max_steps": 300, "learning_rate": 0.01, "critic_steps": 2, "latent": 4}, 85),
    "ddom": (SMALL | {"max_steps": 200, "sampling_steps": 50}, 85),
    "bonet": (TRANSFORMER | {"max_steps": 80, "horizon": 16, "window": 4, "trajectories": 100}, 85),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["continuous", "categorical", "mixed"])
@pytest.mark.parametrize("name", LEARNERS)
def test_finds_the_top_of_a_plain_slope(name, kind, device):
    problem, (settings, percentile) = make_problem(kind, 1000), LEARNERS[name]
    fitted = Fitted(name, problem, device=device, **settings)
    designs = fitted.propose(16)
    assert np.median(score(problem.space, designs)) - 10 >= np.percentile(problem.y, percentile)
    ratings = fitted.method.predict(problem, fitted.model, designs)
    if ratings is not None and name != "bo-qei":  # which orders by its noisy labels
        assert np.all(np.diff(ratings) <= 1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {"latent": 4, "latent_steps": 5}) for name in ("roma", "fgm", "pgs")),
        ("cbas", {"autofocus": True}),
        ("ram", {"loss": "rankcosine"}),
        ("ict", {"lookahead_rows": None}),
        ("bdi", {"centres": None}),
        ("ddom", {"prediction": "noise", "bin_temperature": None, "target": "optimum"}),
        ("expt", {"unlabelled": True, "z_score_episodes": False, "latent_draws": 3, "dropout": 0.1}),
        ("bonet", {"target": "hidden-best", "dropout": 0.1, "temperature": 0, "prefix": 0, "max_steps": 5}),
    ],
)
def test_the_other_variants_give_legal_designs(name, settings, device):
    problem = make_problem("mixed")
    assert len(problem.space.check(Fitted(name, problem, 0, device, "smoke", **settings).propose(50))) == 50


def gaussian_problem(function, dim, rows=2000):
    x = np.random.default_rng(0).standard_normal((rows, dim))
    return Problem("toy", "", Space([Real()] * dim, x), x, function(x))


def linear(codec, *slopes):
    """A surrogate whose members have these slopes."""
    model = Surrogate(codec, [], "relu", len(slopes)).requires_grad_(False)
    model.weights[0].copy_(torch.tensor(slopes)[..., None])
    model.biases[0].zero_()
    return model


def features_of(fitted, codec, rows=None):
    return torch.tensor(codec.encode(fitted.problem.x[:rows]))


class Blind(Rater):
    """Rates designs through NumPy, so it has no gradient. It remembers what it was asked."""

    device = "cpu"

    def __init__(self, codec, function):
        super().__init__()
        self.codec, self.function, self.asked = codec, function, []

    def rating(self, features):
        self.asked.append(self.codec.decode(features.numpy()))
        return torch.tensor(self.function(self.asked[-1]), dtype=torch.float32)


@pytest.mark.parametrize(("name", "slope_taken"), [("grad-ascent-mean", [2, 1]), ("grad-ascent-min", [1, 0])])
def test_ensembles_follow_the_mean_slope_or_the_lower_member(name, slope_taken):
    problem = gaussian_problem(lambda x: x.sum(axis=1), 2)
    fitted = Fitted(name, problem, preset="smoke")
    assert fitted.model.members == 5
    codec, combine = fitted.model.codec, fitted.model.combine
    fitted.model = linear(codec, [1.0, 0.0], [3.0, 2.0])
    fitted.model.combine = combine
    moved = codec.encode(fitted.propose(1, ascent_steps=1, step_size=0.1)) - codec.encode(problem.top(1))
    assert moved[0] == pytest.approx(0.1 * 2**0.5 * np.array(slope_taken), abs=1e-5)


def test_bo_qei_asks_a_blind_surrogate_for_one_batch_a_round_inside_the_data():
    problem = gaussian_problem(lambda x: x.sum(axis=1), 2, 50)
    fitted = Fitted("bo-qei", problem, preset="smoke")
    fitted.model = Blind(fitted.model.codec, lambda x: x.sum(axis=1))
    designs = fitted.propose(5, rounds=3, batch=4, iterations=10)
    assert [len(batch) for batch in fitted.model.asked] == [4, 4, 4]
    assert np.vstack(fitted.model.asked) == pytest.approx(problem.space.clip(np.vstack(fitted.model.asked)), abs=1e-5)
    assert designs[0].sum() > problem.y.max()


def test_reinforce_raises_the_rewarded_letter_at_every_position():
    space = Space([Categorical(4)] * 6)
    x = space.sample(np.random.default_rng(0), 500)
    fitted = Fitted("reinforce", Problem("toy", "", space, x, np.zeros(500)), preset="smoke")
    fitted.model = Blind(fitted.model.codec, lambda x: (x == 2).sum(axis=1))
    before, after = ((fitted.propose(500, iterations=n, samples=64, policy_rate=0.1) == 2).mean(0) for n in (0, 30))
    assert before.max() < 0.35
    assert after.min() > 0.8


def test_coms_tunes_its_multiplier_to_hold_the_gap_down():
    problem, ends = gaussian_problem(lambda x: x[:, 0] - np.abs(x[:, 1]), 4), {}
    for limit in (0.1, 100):
        fitted = Fitted("coms", problem, gap_limit=limit, ascent_steps=3, multiplier_rate=0.1, **SMALL)
        ends[limit] = fitted.context.metrics[-1]
    assert ends[100]["log_alpha"] < np.log(0.1) < ends[0.1]["log_alpha"]
    assert ends[0.1]["gap"] < ends[100]["gap"] / 4


def test_nemo_normalizes_each_networks_chance_of_its_own_bin():
    torch.manual_seed(0)
    problem = make_problem("continuous")
    model, x = BinnedSurrogate(Codec(problem.space, problem.x), [8], 5, members=5), 5 * torch.randn(7, 3)
    below = scipy.stats.logistic.cdf(np.r_[-np.inf, model.thresholds, np.inf], model(x).detach().numpy()[..., None])
    own = np.diff(below)[np.arange(5), :, np.arange(5)]
    assert model.nml(x).detach().numpy() == pytest.approx(own / own.sum(axis=0), abs=1e-5)


def test_nemo_is_less_sure_far_from_the_data():
    fitted = Fitted("nemo", gaussian_problem(lambda x: x[:, 0], 2), bins=6, **SMALL)
    settings, entropies = nemo.Nemo.ProposeSettings(adaptation_rate=0.02, candidate_weight=0.03, target_rate=0.2), []
    for point in ([[0.5, 0.0]], [[0.5, 10.0]]):
        targets = fitted.model.one_for_each_bin().requires_grad_(False)
        adapt = nemo.adaptation(fitted.problem, fitted.model.one_for_each_bin(), targets, settings)
        for _ in range(60):
            adapt(torch.tensor(point))
        entropies.append(scipy.stats.entropy(targets.nml(torch.tensor(point))[:, 0]))
    assert entropies[1] > entropies[0] + 0.2


def test_roma_flattens_the_surrogate_within_its_radius():
    fitted = Fitted("roma", make_problem("continuous"), **SMALL)
    model, points = fitted.model, features_of(fitted, fitted.model.codec, 16)
    settings = roma.Roma.ProposeSettings(adaptation_radius=0.02, adaptation_steps=20, consistency=0.1)
    adapted = roma.adapt(model, points, model.rating(points), settings)
    before, after = (slope(lambda x, t=t: model(x, t)[0], points).norm(dim=1).mean() for t in (None, adapted))
    assert after < 0.99 * before
    for new, old in zip(adapted, model.tensors(), strict=True):
        assert (new - old).norm() <= 0.02001 * old.norm()


def test_iom_gives_particles_the_representation_of_the_data():
    problem, distances = gaussian_problem(lambda x: x[:, 0], 4), []
    for invariance in (0, 20):
        fitted = Fitted("iom", problem, invariance=invariance, discriminator_rate=0.02, representation=8, **SMALL)
        model = fitted.model
        data, particles = model.represent(features_of(fitted, model.codec)), model.represent(model.particles)
        distances.append((data.mean(dim=0) - particles.mean(dim=0)).norm())
    assert distances[1] < distances[0] / 2


def test_bdi_has_the_losses_of_two_kernel_regressions():
    from sklearn.kernel_ridge import KernelRidge

    fitted = Fitted("bdi", make_problem("continuous", 40), centres=None, ridge=1e-4)
    x, y = features_of(fitted, fitted.model.codec).double(), standardize(fitted.problem.y)
    point, gram = torch.tensor([[1.0, -2.0, 0.5]]).double(), relu_ntk(x, x).numpy()
    cross, ridge = relu_ntk(point, x).numpy(), 1e-4 * gram.diagonal().mean()
    forward = KernelRidge(alpha=ridge, kernel="precomputed").fit(gram, y).predict(cross)
    backward = KernelRidge(alpha=0, kernel="precomputed").fit(relu_ntk(point, point).numpy(), [10]).predict(cross.T)
    expected = [(forward[0] - 10) ** 2 / 2, scipy.special.softmax(0.3 * y) @ (backward - y) ** 2 / 2]
    assert [loss.item() for loss in fitted.model.losses(point, 10, 0.3)] == pytest.approx(expected, rel=1e-5)


def test_bdi_forms_no_matrix_of_all_pairs_of_rows():
    rows = 3000
    with torch.profiler.profile(profile_memory=True) as profile:
        Fitted("bdi", make_problem("continuous", rows), centres=64).propose(ascent_steps=1)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) <= 8 * rows * 64


def test_ict_leaves_out_what_a_peer_doubts_and_weights_the_rest_by_the_data():
    codec, neighbors = Codec(Space([Real()]), np.array([[-1.0], [1.0]])), torch.ones(4, 1)
    model = linear(codec, [1.0], [3.0])
    students = [tensor.clone().requires_grad_() for tensor in model.tensors()]
    errors = model.errors(neighbors, torch.tensor([0.5, 1.5, 2.5, 3.5]), students)
    data = torch.tensor([[1.0]]), torch.tensor([2.0])
    weights = ict.lesson_weights(model, students, errors, data, ict.Ict.FitSettings(chosen=2, reweighting=1))
    # Each student gets the labels nearest the other's prediction. All pull towards the true 2, the farther the more.
    assert (weights > 0).tolist() == [[False, False, True, True], [True, True, False, False]]
    assert (weights.sum(dim=1) > 1).all()
    weights = ict.lesson_weights(model, students, errors, data, ict.Ict.FitSettings(chosen=4, reweighting=1))
    assert weights[0, 0] < 1 / 4 < weights[0, 1]  # 0.5 pulls the first student away from 2
    assert weights[1, 3] < 1 / 4 < weights[1, 2]


def test_ict_changes_every_proxy():
    problem = make_problem("continuous")
    plain, taught = (Fitted("ict", problem, preset="smoke", teaching_steps=steps).model for steps in (0, 2))
    assert (plain.weights[0] != taught.weights[0]).flatten(1).any(dim=1).all()


def test_tri_mentoring_corrects_only_the_outvoted_proxy_of_each_start():
    torch.manual_seed(0)
    problem = gaussian_problem(lambda x: x[:, 0], 2)
    codec = Codec(problem.space, problem.x)
    copies = linear(codec, *[[1.0, 0.0]] * 5, [-1.0, 0.0]).tensors()
    before, rows = copy.deepcopy(copies), Rows.of(problem, codec, "cpu")
    settings = tri_mentoring.TriMentoring.ProposeSettings(mentoring_rate=0.1)
    tri_mentoring.mentor(linear(codec, [0.0, 0.0]), copies, torch.zeros(2, 2), rows, settings)
    assert torch.equal(copies[0][:5], before[0][:5])
    assert copies[0][5, 0] > before[0][5, 0]


def test_tri_mentoring_with_equal_proxies_is_plain_ascent():
    fitted = Fitted("tri-mentoring", make_problem("continuous"), preset="smoke", ascent_steps=5)
    for tensor in fitted.model.tensors():
        tensor[1:] = tensor[0]
    assert np.array_equal(fitted.propose(mentoring_rate=1), fitted.propose(mentoring_rate=0))
    fitted.model.weights[-1][2] *= -1
    assert not np.array_equal(fitted.propose(mentoring_rate=1), fitted.propose(mentoring_rate=0))


def test_fgm_finds_the_interactions_and_models_no_others():
    problem = gaussian_problem(lambda x: x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3], 5)
    model = Fitted("fgm", problem, preset="smoke", significance=1e-9).model
    assert sorted(model.cliques) == [[0, 1], [2, 3], [4]]
    for i, j in itertools.combinations(range(5), 2):
        a, b = 3 * torch.eye(5)[[i, j]]
        mixed = model.rating(torch.stack([a + b, a, b, 0 * a])) @ torch.tensor([1.0, -1, -1, 1])
        assert (abs(mixed) > 1e-5) == ([i, j] in model.cliques)


@pytest.mark.parametrize("threshold", [0, 0.6, 1, 1.4, 2])
def test_fgm_cliques_match_networkx(threshold):
    import networkx

    strengths = np.random.default_rng(0).random((14, 14))
    strengths = (strengths + strengths.T) * (1 - np.eye(14))
    expected = networkx.find_cliques(networkx.from_numpy_array(strengths > threshold))
    assert sorted(fgm.strongest_cliques(strengths, threshold, 1000)) == sorted(map(sorted, expected))
    capped = fgm.strongest_cliques(strengths, threshold, 3)
    assert sum(len(clique) > 1 for clique in capped) <= 3
    assert set().union(*capped) == set(range(14))


def test_match_opt_integrates_the_gradient():
    path, weights = torch.randn(6, 3, generator=torch.Generator().manual_seed(0)), torch.tensor([1.0, -2.0, 0.5])
    torch.testing.assert_close(match_opt.line_integrals(lambda x: x @ weights + 7, path, 5), (path @ weights).diff())
    curved = match_opt.line_integrals(lambda x: x.sin().sum(dim=1), path, 2000)
    torch.testing.assert_close(curved, path.sin().sum(dim=1).diff(), atol=5e-3, rtol=0)


def test_match_opt_learns_from_the_gradient_alone():
    problem = make_problem("continuous")
    model = Fitted("match-opt", problem, value_weight=0, **SMALL).model
    assert np.corrcoef(model.rate(problem.x), problem.y)[0, 1] > 0.9


def test_ram_losses():
    y, f = torch.randn(2, 3, 9, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        ram.listnet(f + 5, y), torch.nn.functional.cross_entropy(f, y.softmax(1), reduction="none")
    )
    assert ram.rankcosine(3 * f + 5, y).numpy() == pytest.approx(1 - scipy.stats.pearsonr(f, y, axis=1)[0], abs=1e-5)
    assert ram.rankcosine(2 * y + 3, y).abs().max() < 1e-6


def test_ram_rates_each_distinct_row_once():
    features, lists, sizes = torch.arange(10.0)[:, None], torch.tensor([[7, 2, 5], [2, 7, 9]]), []

    def rating(rows):
        sizes.append(len(rows))
        return 10 * rows[:, 0]

    assert ram.rate_lists(rating, features, lists).tolist() == (10 * lists).tolist()
    assert sizes == [4]


@pytest.mark.parametrize("loss", ram.LOSSES)
def test_ram_ranks_the_data_on_a_z_scale(loss):
    problem = make_problem("continuous")
    ratings = Fitted("ram", problem, loss=loss, lists=50, **SMALL).model.rate(problem.x)
    assert (ratings.mean(), ratings.std()) == pytest.approx((0, 1), abs=1e-4)
    assert scipy.stats.spearmanr(ratings, problem.y)[0] > 0.98


def test_cbas_weights_are_a_density_ratio_times_the_chance_of_a_high_score():
    model = Fitted("cbas", make_problem("continuous"), preset="smoke").model
    predictor, prior, search = model.predictor, model.prior, copy.deepcopy(model.prior)
    z, x = prior.sample(20)
    means, log_deviations = predictor.gaussians(x)
    chance = scipy.stats.norm.sf(0.1, means, log_deviations.exp()).mean(axis=0)
    assert cbas.log_chance_above(predictor, x, 0.1).exp().numpy() == pytest.approx(chance, rel=1e-3)
    assert not cbas.log_ratio(prior, search, z, x).any()
    search.decoder.biases[-1][..., :3] += 0.05
    deviations = prior.likelihood.bounded(prior.decode(z)[:, 3:]).exp()
    p, q = (scipy.stats.norm.pdf(x, vae.decode(z)[:, :3], deviations).prod(axis=1) for vae in (prior, search))
    assert cbas.log_ratio(prior, search, z, x).exp().numpy() == pytest.approx(p / q, rel=1e-3)


def test_cbas_tames_only_weights_that_are_too_uneven():
    logs = torch.tensor([1.0, 1, 1, 81]).log()  # effective sizes: 1.07, then 1.71 and 3 after each root
    assert torch.equal(cbas.flattened(logs, 0.25), logs)
    assert cbas.flattened(logs, 0.5).exp().tolist() == pytest.approx([1, 1, 1, 3])
    assert cbas.truncated(logs) * 84 == pytest.approx([1, 1, 1, 42])


@pytest.mark.parametrize("autofocus", [False, True])
def test_only_autofocus_refits_the_predictor(autofocus):
    fitted, context = Fitted("cbas", make_problem("mixed"), preset="smoke"), Context()
    settings = cbas.Cbas.ProposeSettings(rounds=8, samples=10, round_steps=2, autofocus=autofocus, autofocus_steps=2)
    predictor, _ = cbas.condition(fitted.problem, fitted.model, settings, context)
    assert torch.equal(predictor.weights[0], fitted.model.predictor.weights[0]) != autofocus
    assert np.all(np.diff([point["threshold"] for point in context.metrics]) >= 0)


@pytest.mark.parametrize("name", ["mins", "ddom"])
def test_inverse_models_follow_the_score_that_they_are_asked_for(name):
    problem = gaussian_problem(lambda x: x[:, 0], 2)
    fitted = Fitted(name, problem, **LEARNERS[name][0] | {"bin_temperature": 100})
    options = {"guidance": 0} if name == "ddom" else {}
    means = [fitted.propose(200, beyond=y - problem.y.max(), **options)[:, 0].mean() for y in (-1.5, 0, 1.5)]
    assert np.diff(means).min() > 0.75


def test_expt_pretrains_without_labels_and_ignores_the_order_of_its_context():
    problem = make_problem("continuous")
    model, other = (Fitted("expt", each, preset="smoke").model for each in (problem, replace(problem, y=-problem.y)))
    torch.testing.assert_close(model.state_dict(), other.state_dict(), atol=0, rtol=0)
    x, y, wanted, order = torch.randn(1, 9, 3), torch.randn(1, 9), torch.tensor([[1.0, 2.0]]), torch.randperm(9)
    torch.testing.assert_close(model(x, y, wanted), model(x[:, order], y[:, order], wanted))
    torch.testing.assert_close(model(x, y, wanted)[:, :1], model(x, y, wanted[:, :1]))


@pytest.mark.parametrize("device", DEVICES)
def test_one_expt_model_optimizes_whichever_function_its_context_shows(device):
    problem = gaussian_problem(lambda x: x[:, 0], 2)
    sizes = {"steps": 300, "context_points": 16, "target_points": 16, "head": (16,), "latent": 2, "beyond": -1}
    fitted = Fitted("expt", problem, device=device, **TRANSFORMER, **sizes)
    for direction in ([1, 0], [-1, 0], [0, 1]):
        fitted.problem = replace(problem, y=problem.x @ direction)
        assert np.mean(fitted.propose(64, context_rows=100) @ direction) > 1


def test_expt_episodes_are_smooth_functions_of_jittered_designs():
    torch.manual_seed(0)
    x, y = expt.episodes(torch.tensor([[0.0], [30.0]]), expt.Expt.FitSettings(z_score_episodes=False))
    near = x[..., 0] < 15
    assert x[near].std() == pytest.approx(0.1, abs=0.02)
    assert max(values[chosen].std() for values, chosen in zip(y, near, strict=True)) < 0.2 < y.std()


def test_bonet_budgets_fall_by_each_regret():
    y = np.array([[0.1, 0.5, 0.8]])
    assert bonet.regret_budgets(y) == pytest.approx(np.array([[1.6, 0.7, 0.2]]))


def test_bonet_predicts_each_design_from_its_budget_and_the_past_alone():
    network = Fitted("bonet", make_problem("continuous"), preset="smoke").model.network
    budgets, designs, times = torch.rand(1, 4), torch.randn(1, 4, 3), torch.arange(4)[None]
    plain, third = network(budgets, designs, times), 1.0 * (times == 2)
    for inputs, first_changed in [((budgets + third, designs), 2), ((budgets, designs + third[..., None]), 3)]:
        changed = (network(*inputs, times) - plain)[0].abs().amax(dim=1) > 1e-6
        assert changed.tolist() == [step >= first_changed for step in range(4)]


def test_heads_must_divide_the_width():
    with pytest.raises(InputError, match="3 heads"):
        bonet.Bonet.FitSettings.parse({"heads": 3})


def test_pgs_actions_reproduce_the_moves_that_are_in_reach():
    moves, gradients = torch.tensor([1.0, -2.0, 30.0, 1.0, 0.0]), torch.tensor([0.5, 0.4, 1.0, 0.0, 0.0])
    assert (10 * pgs.actions(moves, gradients, 10) * gradients).tolist() == pytest.approx([1, -2, 0, 0, 0])


def test_pgs_steps_by_its_policy_times_the_gradient():
    problem = gaussian_problem(lambda x: x[:, 0], 2)
    fitted = Fitted("pgs", problem, preset="smoke", action_scale=3, step_size=None)
    codec, network = fitted.model.surrogate.codec, fitted.model.policy.network
    fitted.model.surrogate = linear(codec, [1.0, 2.0])
    network.weights[-1].zero_()
    for action in ([0.0, 0.0], [0.5, -0.25]):
        network.biases[-1][..., :2] = torch.tensor(action).atanh()
        moved = codec.encode(fitted.propose(1, ascent_steps=2)) - codec.encode(problem.top(1))
        assert moved[0] == pytest.approx(2 * 3 * np.array(action) * [1, 2], abs=1e-5)
