"""UniSO's strings, tokens, targets, losses and forward pass. U1 to U10 name faults of the authors' code."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from problems import DEVICES, make_problem
from scipy import stats
from transformers import T5Config, T5Model, TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from mbolab.bench import Categorical, Integer, Problem, Real, Space
from mbolab.methods.uniso import p10, t5
from mbolab.methods.uniso.heads import NeuralProcess
from mbolab.methods.uniso.losses import combine, contrastive_loss, lipschitz_loss
from mbolab.methods.uniso.pool import Pool
from mbolab.methods.uniso.record import Subject
from mbolab.methods.uniso.scores import normalise, rank_grades
from mbolab.methods.uniso.settings import TokenProposeSettings
from mbolab.methods.uniso.strings import FIELDS, join, metadata_of, pieces_of
from mbolab.methods.uniso.token_model import sample
from mbolab.methods.uniso.tokens import CompactTokenizer


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("fields", "given", "prefix"),
    [
        (FIELDS, {}, "name: 'toy', description: 'A mix. Of three', objective: 'The score is 0.5 x'. "),
        (["objective", "name"], {"toy": {"name": "Toy"}}, "name: 'Toy', objective: 'The score is 0.5 x'. "),
        (["description"], {"other": {"description": "no"}}, "description: 'A mix. Of three'. "),
        ([], {}, ""),
    ],
)
def test_a_design_follows_the_chosen_metadata(fields, given, prefix):
    space, x = Space([Real(), Real(), Categorical("ACGT"), Integer(-9, 9)]), np.array([[-2.5, -1e-9, 3, -7]])
    problem = Problem("toy", "A mix. Of three. The score is 0.5 x.", space, x, np.zeros(1))
    text = join(pieces_of(metadata_of(problem, fields, given), space, x[0]))
    assert text == prefix + "x0: -2.5000, x1: 0.0000, x2: '3', x3: -7"


@pytest.mark.parametrize(
    ("value", "spelled"),
    [
        (1.31, "+ 1 3 1 E-2"),
        (0.4393, "+ 4 3 9 E-3"),
        (0.005, "+ 5 0 0 E-5"),
        (-195.586, "- 1 9 6 E0"),
        (9.999, "+ 1 0 0 E-1"),
        (0, "+ 0 0 0 E0"),
        (1e-200, "+ 0 0 0 E0"),
        (-1e200, "- 9 9 9 E100"),
    ],
)
def test_u2_p10_spells_numbers_below_one_as_any_other(value, spelled):
    assert " ".join(p10.VOCABULARY[token] for token in p10.encode(np.array([value]), 3)[0]) == spelled


@pytest.mark.parametrize("digits", [1, 6, 12])
def test_u2_p10_keeps_its_digits_at_every_scale(digits):
    rng = np.random.default_rng(0)
    values = rng.normal(size=500) * 10.0 ** rng.integers(-60, 60, 500)
    tokens = p10.encode(values, digits)
    assert p10.decode(tokens) == pytest.approx(values, rel=0.51 * 10.0 ** (1 - digits), abs=0)
    assert p10.grammar(digits)[np.arange(digits + 2), tokens].all()


@pytest.mark.parametrize("draw", ["normal", "standard_cauchy", "exponential"])
@pytest.mark.parametrize("shift", [-500, 0, 500])
def test_u3_normalising_keeps_the_order(draw, shift):
    y = getattr(np.random.default_rng(0), draw)(size=3001).round(2)
    found = normalise(3 * y + shift)
    assert np.array_equal(stats.rankdata(found), stats.rankdata(y))
    assert found == pytest.approx(normalise(y))
    assert (found.mean(), np.ptp(found)) == pytest.approx((0, 1))


def test_normalising_follows_the_three_steps_and_forgets_how_bad_an_outlier_is():
    z = np.r_[stats.norm.ppf([0.1, 0.3]), np.array([0, 1, 3]) / math.sqrt(10 / 3)]
    wanted = 0.5 - np.log(1 + 0.5 * (z.max() - z) / np.ptp(z)) / math.log(1.5)
    for worst in (0, -1e12):
        assert normalise(np.array([worst, 1.0, 2, 3, 5])) == pytest.approx(wanted - wanted.mean())


def test_rank_grades_share_the_rows_equally():
    y = np.random.default_rng(0).normal(size=900)
    for digits, grades in [(1, np.arange(1, 10)), (2, np.arange(10, 100) / 10)]:
        found = p10.decode(p10.encode(rank_grades(y, digits), digits))
        assert found[np.argsort(y)] == pytest.approx(np.repeat(grades, 900 // len(grades)))


def test_the_contrastive_loss_is_the_papers_sum():
    inputs, metadata = torch.randn(6, 4, dtype=torch.float64), torch.randn(3, 5, dtype=torch.float64).repeat(2, 1)
    own, theirs = (torch.cosine_similarity(each[:, None], each, dim=2).numpy() for each in (inputs, metadata))
    wanted, powers = (theirs - theirs.min()) / np.ptp(theirs), np.exp(own / 0.5)
    terms = [
        wanted[i, j] * math.log(powers[i, j] / (powers[i].sum() - powers[i, i]))
        for i, j in itertools.permutations(range(6), 2)
    ]
    assert contrastive_loss(inputs, metadata, 0.5).item() == pytest.approx(-sum(terms) / 2 / 30)
    assert contrastive_loss(inputs, metadata[:1].repeat(6, 1), 0.5) == 0


def test_the_lipschitz_loss_is_the_papers_sum():
    z, y, total = torch.randn(10, 3), torch.randn(10), 0
    for rows in (range(3), range(4, 10)):
        slopes = np.array([abs(y[i] - y[j]) / (z[i] - z[j]).norm() for i, j in itertools.combinations(rows, 2)])
        total += 10 / len(rows) * np.maximum(0, slopes - np.median(slopes)).sum()
    assert lipschitz_loss(z, y, [3, 0, 1, 6]).item() == pytest.approx(total / 45, rel=1e-5)


def test_two_scores_of_one_design_leave_the_lipschitz_loss_in_bounds():
    z = torch.randn(5, 3).repeat(2, 1).requires_grad_()
    (loss := lipschitz_loss(z, torch.randn(10), [10])).backward()
    assert 0 < loss < 10
    assert z.grad.abs().max() < 10


@pytest.mark.parametrize(("balance", "slopes"), [(True, [4, 4 / 9 * 6, 4 / 500 * 100, 0]), (False, [4, 6, 100, 1])])
def test_balancing_scales_each_gradient_to_the_main_loss(balance, slopes):
    w = torch.tensor([2.0, 3, 5, 0], requires_grad=True)
    (total := combine([w[0] ** 2, w[1] ** 2, 100 * w[2], w[3]], balance)).backward()
    assert total == 4
    assert w.grad.tolist() == pytest.approx(slopes)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("feed_forward", ["relu", "gated-gelu"])
@pytest.mark.parametrize("large", [0, 10**12])
def test_the_forward_pass_and_its_gradients_are_those_of_transformers(feed_forward, large, device, monkeypatch):
    monkeypatch.setattr(t5, "_LARGE_PRODUCT", large)
    sizes = {"vocab_size": 9, "d_model": 12, "d_kv": 8, "d_ff": 10, "num_layers": 2, "num_heads": 3}
    model = T5Model(T5Config(**sizes, feed_forward_proj=feed_forward)).to(device).eval()
    source, target, probe = (torch.randn(3, length, 12, device=device) for length in (40, 5, 5))
    mask = torch.arange(40, device=device) < torch.tensor([[40], [31], [2]], device=device)
    weights = [weight for name, weight in model.named_parameters() if "shared" not in name]

    wanted = model(inputs_embeds=source, attention_mask=mask, decoder_inputs_embeds=target).last_hidden_state
    found = t5.Pass(model.decoder, mask, t5.Pass(model.encoder, mask)(source))(target)
    slopes = [torch.autograd.grad((each * probe).sum(), weights) for each in (found, wanted)]
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(*slopes, atol=1e-3, rtol=1e-3)
    with torch.no_grad():
        decoding = t5.Pass(model.decoder, mask, t5.Pass(model.encoder, mask)(source))
        stepwise = torch.cat([decoding(part) for part in target.split([1, 3, 1], dim=1)], dim=1)
    torch.testing.assert_close(stepwise, wanted, atol=1e-4, rtol=1e-4)


def test_long_rows_train_as_they_are_rated_when_next_to_nothing_is_dropped():
    encoder = T5Model(T5Config(vocab_size=9, d_model=8, d_kv=4, d_ff=8, num_layers=2, dropout_rate=1e-9)).encoder
    source, mask = torch.randn(2, 70, 8), torch.arange(70) < torch.tensor([[70], [50]])
    found, wanted = (t5.Pass(encoder.train(mode), mask)(source)[mask] for mode in (True, False))
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)


def test_dropout_drops_its_share_keeps_the_mean_and_follows_the_seed():
    ones = torch.ones(301, 333)
    first, second = t5.dropout(ones, 0.1), t5.dropout(ones, 0.1)
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert first.mean() == pytest.approx(1, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.002)
    torch.manual_seed(0)
    assert torch.equal(t5.dropout(ones, 0.1), first)


@pytest.mark.parametrize("cached", [1, 1000])
def test_attention_with_dropout_has_the_right_mean_and_gradient(cached, monkeypatch):
    monkeypatch.setattr(t5, "_CACHED", cached)
    given = [torch.randn(n, 2, 3, 3, dtype=torch.float64, requires_grad=True) for n in (2, 2, 2, 1)]

    def attend(q, k, v, bias):
        torch.default_generator.manual_seed(0)
        return t5.DroppedAttention.apply(q, k, v, bias, [3, 2], 0.25)

    assert torch.autograd.gradcheck(attend, given, fast_mode=True)
    q, k, v, bias = (each.detach()[-1:] for each in given)
    wanted = torch.nn.functional.scaled_dot_product_attention(*(t[:, :, :2] for t in (q, k, v, bias[..., :2])), scale=1)
    drawn = t5.DroppedAttention.apply(*(each.expand(400, -1, -1, -1) for each in (q, k, v)), bias, [2] * 400, 0.25)
    torch.testing.assert_close(drawn[:, :, :2].mean(dim=0) / 0.75, wanted[0], atol=0.15, rtol=0)


def test_sampling_draws_as_the_filters_of_transformers_would():
    logits = scores = torch.tensor([[1.0, 0.2, 0.9, -1, 0.5, 0, -3]])
    for warp in (TemperatureLogitsWarper(0.7), TopKLogitsWarper(5), TopPLogitsWarper(0.85)):
        scores = warp(None, scores)
    drawn = sample(logits.expand(20_000, -1), TokenProposeSettings(top_k=5, top_p=0.85))
    assert (drawn[:, 0].bincount(minlength=7) / 20_000).tolist() == pytest.approx(scores[0].softmax(0), abs=0.01)


@pytest.mark.parametrize("gaussian", [False, True])
def test_a_neural_process_reads_its_context_as_a_set_and_each_target_alone(gaussian):
    process, vectors, known = NeuralProcess(5, 8, 2, gaussian).eval(), torch.randn(1, 7, 5), torch.randn(1, 4)
    mean, deviation = process(vectors, known)
    torch.testing.assert_close(process(vectors[:, [2, 0, 3, 1, 6]], known[:, [2, 0, 3, 1]])[0], mean[:, 2:])
    assert not torch.allclose(process(vectors, -known)[0], mean)
    assert (deviation > 0).all() == gaussian


def test_compact_tokens_blend_the_two_nearest_levels_and_go_on_past_the_box():
    problem = Problem("toy", "", Space([Real(0, 8)]), np.array([[1.0], [1], [1], [2], [4]]), np.zeros(5))
    subject = Subject.of(problem, {}, 5)
    tokens = CompactTokenizer(1, 5).encode(subject, problem.space, x := np.array([[0.25], [3], [8], [-2], [20]]))
    assert subject.levels.tolist() == [[0, 1, 2, 4, 8]]
    ids, weights = tokens.ids[..., :2], tokens.weights[..., :2]
    assert (subject.levels[0, ids - ids.min()] * weights).sum(axis=2) == pytest.approx(x)


def test_a_batch_has_each_tasks_share_and_the_tokens_of_its_rows():
    sizes = {"continuous": 50, "categorical": 40, "mixed": 10}
    problems = [replace(make_problem(kind, rows), name=kind) for kind, rows in sizes.items()]
    tokenizer, subjects = CompactTokenizer(2, 3), [Subject.of(each, {"name": each.name}, 3) for each in problems]
    pool = Pool(problems, subjects, tokenizer, "cpu")
    tokens, found = pool.read(rows := pool.draw(60)[:, 0])
    last = tokenizer.encode(subjects[2], problems[2].space, problems[2].x[[rows[-1] - 90]])
    assert found == [30, 24, 6]
    assert np.array_equal(tokens.ids[-1], last.ids[0])
    assert np.array_equal(tokens.weights[-1], last.weights[0])
    assert pool.y[rows[-1]] == pytest.approx(normalise(problems[2].y)[rows[-1] - 90])
