"""UniSO-T, UniSO-N and the numeric expert, on tiny models. U1 to U10 name faults of the authors' code."""

import copy
import itertools
import pickle
import string
from dataclasses import replace

import numpy as np
import pytest
import torch
from problems import DEVICES, Fitted, make_problem, score
from scipy.stats import spearmanr
from tokenizers import Tokenizer, models
from transformers import AutoModel, AutoTokenizer, GPT2Config, PreTrainedTokenizerFast, T5EncoderModel

from mbolab.bench import Categorical, Context, InputError, Problem, Real, Space
from mbolab.methods.blocks import training
from mbolab.methods.uniso.encoder import Encoder, load_config
from mbolab.methods.uniso.method import UnisoN, UnisoT
from mbolab.methods.uniso.settings import T5_SMALL
from mbolab.methods.uniso.strings import join, pieces_of

BOTH = ["uniso-t", "uniso-n"]
LEARNING = {"width": 16, "head_width": 8, "feed_forward": 32, "batch_size": 32, "max_steps": 200, "epochs": 1000}
LEARNING |= {"learning_rate": 0.02}
RAW = {"target": "raw", "digits": 3, "decoding": "sample"}


def task(name, kind="continuous", rows=60, sign=1):
    problem = make_problem(kind, rows)
    return replace(problem, name=name, description=f"A {kind} toy. The score is {name}.", y=sign * problem.y)


def fit(name, problem=None, **values):
    values = {"others": [task("other", "categorical")]} | values
    return Fitted(name, problem or task("own"), preset="smoke", **values)


def ratings(fitted, problem=None):
    problem = problem or fitted.problem
    return fitted.method.predict(problem, fitted.model, problem.x)


@pytest.fixture(scope="module")
def letters(tmp_path_factory):
    """A folder with a tiny decoder-only model that reads letter by letter, and at most 400 of them."""
    folder = tmp_path_factory.mktemp("letters")
    backend = Tokenizer(models.BPE({letter: index for index, letter in enumerate(string.printable)}, []))
    PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(folder)
    torch.manual_seed(7)
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 400, "bos_token_id": 0, "eos_token_id": 0}
    AutoModel.from_config(GPT2Config(vocab_size=100, **sizes)).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "values"),
    [("uniso-t", {}), *(("uniso-n", {"head": head}) for head in ("mlp", "tnp-ucb", "tnp-ed"))],
)
def test_one_model_learns_opposite_tasks_from_their_metadata(name, values, device):
    """With U3, UniSO-N would rank both backwards."""
    up, down = task("up", rows=300), task("down", rows=300, sign=-1)
    extra = (
        {"hidden": (32,), "embedder_max_steps": 30, "tnp_width": 16, "tnp_layers": 1, "max_steps": 120}
        if name == "uniso-n"
        else {}
    )
    fitted = fit(name, up, others=[down], device=device, **LEARNING | extra | values)
    for problem in (up, down):
        assert spearmanr(ratings(fitted, problem), problem.y).statistic > 0.8
    assert np.median(score(up.space, fitted.propose(population=16, generations=5))) - 10 > np.percentile(up.y, 80)


def test_raw_scores_below_one_come_back_on_their_own_scale():
    x = np.arange(3.0)[:, None]
    problem = Problem("small", "", Space([Categorical(3)]), x, np.array([0.439, 0.005, -0.0725]))
    fitted = fit(
        "uniso-t", problem, others=[], lipschitz=False, **LEARNING | RAW | {"batch_size": 12, "max_steps": 120}
    )
    assert ratings(fitted) == pytest.approx(problem.y)


@pytest.mark.parametrize("text", [False, True])
def test_u1_every_variable_of_a_long_design_reaches_the_model(text, letters):
    dim = 45 if text else 700
    x = np.random.default_rng(0).random((4, dim))
    problem = Problem("long", "", Space([Real(0, 1)] * dim), x, np.arange(4.0))
    model = fit(
        "uniso-t", problem, others=[], max_steps=1, batch_size=2, tokenizer=letters if text else "compact"
    ).model
    columns = [0, dim // 2, dim - 1] if text else np.arange(dim)
    embedded = model.embed(problem, np.vstack([x[0], x[0] + 0.1 * np.eye(dim)[columns]]))
    assert np.abs(embedded[1:] - embedded[0]).max(axis=1).min() > 1e-5
    if text:
        assert model.tokenizer.encode(model.seen[0], problem.space, x).lengths.min() > 512


def test_u1_a_language_model_that_is_too_short_is_refused(letters):
    problem = Problem("long", "", Space([Real(0, 1)] * 45), np.zeros((2, 45)), np.arange(2.0))
    with pytest.raises(InputError, match=r"long has \d+ tokens.*at most 400"):
        fit("uniso-n", problem, embedder=letters)


@pytest.mark.parametrize("name", BOTH)
def test_u7_a_rating_depends_on_neither_dropout_nor_the_other_designs(name, letters):
    problem = task("own", rows=12)
    fitted = fit(name, problem, dropout=0.5, tokenizer=letters, batch_size=4)
    new = replace(problem, name="new")
    tuned = fitted.model.adapted(new, fitted.method.ProposeSettings(few_shot_epochs=1), Context())
    for rate in (fitted.model.rater(problem), tuned.rater(new)):
        together = rate(problem.x)
        assert np.ptp(together) > 1e-5
        assert np.concatenate([rate(row[None]) for row in problem.x]) == pytest.approx(together, abs=1e-5)


def test_u10_even_an_untrained_model_spells_a_number_for_every_design():
    fitted = fit("uniso-t", max_steps=1, **RAW)
    model, problem = fitted.model, fitted.problem
    values = model.rater(problem, UnisoT.ProposeSettings(decoding="sample", top_k=500, top_p=1))(problem.top(500))
    assert np.isfinite(values).all()
    assert [float(f"{value:.2e}") for value in values] == pytest.approx(values, rel=1e-9, abs=0)
    assert len(set(values)) > 480  # none is a stand-in, such as 0 or the batch's mean


@pytest.mark.parametrize("name", BOTH)
def test_every_switch_changes_the_fit(name, write, letters):
    hook = write("hook.py", "def extra_loss(inputs, metadata):\n    return (inputs - metadata).square().mean()")
    variants = [
        {},
        {"contrastive": False},
        {"lipschitz": False},  # the authors' UniSO-N computes this loss and leaves it out
        {"contrastive": False, "lipschitz": False},
        {"balance": False},
        {"extra_loss": hook},
        {"metadata": {"own": {"objective": "to be new"}}},
        {"metadata_encoder": letters},
        *(
            {"metadata_fields": fields}
            for fields in [*itertools.combinations(["name", "description", "objective"], 2), ()]
        ),
    ]
    others = [task("other", "categorical"), task("third", "mixed")]
    assert len({ratings(fit(name, others=others, **values)).tobytes() for values in variants}) == len(variants)


def test_the_lipschitz_loss_trains_the_embedder_of_a_single_task():
    first, second = (fit("uniso-n", others=[], embedder_max_steps=steps).model for steps in (1, 2))
    assert np.abs(first.embed(task("own"), task("own").x) - second.embed(task("own"), task("own").x)).max() > 1e-3


def test_the_second_stage_embeds_each_row_once_and_leaves_the_embedder_alone(monkeypatch):
    short, counts, forward = fit("uniso-n", max_steps=1), [], Encoder.forward
    monkeypatch.setattr(
        Encoder, "forward", lambda self, tokens: counts.append(len(tokens.ids)) or forward(self, tokens)
    )
    long = fit("uniso-n", max_steps=30)
    assert counts == [16, 16, 120]
    torch.testing.assert_close(long.model.encoder.state_dict(), short.model.encoder.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", BOTH)
def test_few_shot_tuning_works_on_a_copy_and_only_for_a_new_task(name, device):
    fitted = fit(name, device=device)
    before = copy.deepcopy(fitted.model.state_dict())
    fitted.propose(few_shot_epochs=3)
    assert not any("few_shot_loss" in point for point in fitted.context.metrics)
    fitted.problem = task("new", "mixed", 16)
    tuned = fitted.propose(few_shot_epochs=5, few_shot_rate=0.05)
    losses = [point["few_shot_loss"] for point in fitted.context.metrics if "few_shot_loss" in point]
    assert len(losses) == 5
    assert losses[-1] < losses[0]
    assert not np.array_equal(tuned, fitted.propose(few_shot_epochs=0))
    torch.testing.assert_close(fitted.model.cpu().state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize("head", ["tnp-ucb", "tnp-ed"])
def test_a_neural_process_takes_the_best_rows_as_context_or_none(head):
    fitted, new = fit("uniso-n", head=head), task("new", "categorical")
    best, x = np.argsort(-new.y, kind="stable")[:4], new.x
    worst_changed, best_changed = (
        replace(new, x=np.where(np.isin(np.arange(60), best)[:, None] == top, 0, x)) for top in (False, True)
    )
    assert np.array_equal(fitted.model.rater(worst_changed)(x), ratings(fitted, new))
    assert not np.array_equal(fitted.model.rater(best_changed)(x), ratings(fitted, new))
    bound = fitted.model.rater(new, UnisoN.ProposeSettings())(x)
    assert (bound > ratings(fitted, new)).all() == (head == "tnp-ucb")
    fitted.problem = task("new", rows=0)
    assert len(np.unique(fitted.propose(), axis=0)) == 16


class Interrupted(Context):
    """Stops a fit at one of its checkpoints, and then resumes it."""

    def __init__(self, stop, device):
        super().__init__(0, device)
        self.left, self.saved = stop, None

    def checkpoint(self, state):
        self.left -= 1
        if not self.left:
            self.saved = (
                pickle.dumps(state),
                torch.get_rng_state(),
                self.device == "cuda" and torch.cuda.get_rng_state(),
            )
            raise KeyboardInterrupt

    def restore(self):
        if self.saved is None:
            return None
        torch.set_rng_state(self.saved[1])
        if self.device == "cuda":
            torch.cuda.set_rng_state(self.saved[2])
        return pickle.loads(self.saved[0])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "stop"), [("uniso-t", 2), ("uniso-n", 1), ("uniso-n", 3)])
def test_an_interrupted_fit_ends_with_the_same_model(name, stop, device, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    fitted, context = fit(name, dropout=0.1, device=device), Interrupted(stop, device)
    wanted, arguments = ratings(fitted), ([fitted.problem, task("other", "categorical")], fitted.settings, context)
    torch.manual_seed(0)
    with pytest.raises(KeyboardInterrupt):
        fitted.method.fit_many(*arguments)
    fitted.model = fitted.method.fit_many(*arguments)
    assert ratings(fitted) == pytest.approx(wanted, abs=0 if device == "cpu" else 0.01)


@pytest.mark.parametrize(
    ("name", "values"),
    [("uniso-t", {}), ("uniso-t", {"tokenizer": ...}), ("uniso-n", {"embedder": ...}), ("uniso-n", {"head": "tnp-ed"})],
)
def test_a_saved_model_needs_nothing_but_its_file(name, values, letters, tmp_path):
    (link := tmp_path / "link").symlink_to(letters)
    fitted = fit(name, **{key: link if value is ... else value for key, value in values.items()})
    fitted.model.save(tmp_path / "model.safetensors")
    link.unlink()
    again = fit(name, seed=1, weights=tmp_path / "model.safetensors", width=24, levels=9)
    assert np.array_equal(ratings(again), ratings(fitted))
    assert np.array_equal(again.propose(), fitted.propose())


def test_a_saved_model_is_refused_wherever_its_rows_are_hidden(tmp_path):
    own, path = task("own"), tmp_path / "model.safetensors"
    fit("uniso-t", own).model.save(path)
    fitted, fewer = fit("uniso-t", weights=path), replace(own, x=own.x[1:], y=own.y[1:])
    more = replace(own, x=np.vstack([own.x[::-1], own.x[:1] / 2]), y=np.r_[own.y[::-1], 0])

    def reason(problem):
        return fitted.method.decline(problem, fitted.settings, UnisoT.ProposeSettings())

    assert [reason(problem) for problem in (own, more, task("new", "mixed"), task("new", rows=0))] == [None] * 4
    assert "1 rows of own" in reason(fewer)
    assert "1 rows of own" in reason(replace(fewer, name="renamed"))
    assert "60 rows of own" in reason(replace(own, y=own.y + 0.1))
    assert "60 rows of own" in reason(task("own", rows=0))
    fitted.problem = fewer
    with pytest.raises(InputError, match="hides"):
        fitted.propose()
    with pytest.raises(InputError, match="uniso-t, not of uniso-n"):
        UnisoN.FitSettings.parse({"weights": path})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"weights": "junk.py"}, "not a model"),
        ({"weights": "."}, "not a model"),
        ({"extra_loss": "junk.py"}, "must define extra_loss"),
        ({"extra_loss": "."}, "not a Python file"),
        ({"embedder": "./nowhere"}, "no file or folder"),
        ({"metadata_fields": ["title"]}, "objective"),
        ({"metadata": {"branin": {"title": "x"}}}, "objective"),
        ({"batch_size": 1}, "batch_size"),
    ],
)
def test_bad_settings_are_refused(values, message, write):
    write("junk.py", "x = 1")
    with pytest.raises(InputError, match=message):
        UnisoN.FitSettings.parse(values)


def test_mixes_that_cannot_work_are_declined():
    def reason(kind, fit, **propose):
        return UnisoT().decline(make_problem(kind), UnisoT.FitSettings(**fit), UnisoT.ProposeSettings(**propose))

    assert "needs target: rank" in reason("mixed", {"target": "raw"})
    assert "categorical" in reason("categorical", {}, searcher="cma-es")
    assert reason("mixed", {"target": "raw"}, searcher="cma-es", decoding="sample") is None


@pytest.mark.parametrize("pretrained", [True, False])
def test_a_decoder_only_folder_embeds_as_it_does_alone(pretrained, letters):
    fitted = fit("uniso-n", embedder=letters, pretrained=pretrained, contrastive=False, lipschitz=False)
    model, problem, plain = fitted.model, fitted.problem, AutoModel.from_pretrained(letters)
    texts = [join(pieces_of(model.seen[0].metadata, problem.space, row)) for row in problem.x[:9]]
    ids = [torch.tensor([[string.printable.index(letter) for letter in text]]) for text in texts]
    wanted = torch.cat([plain(row).last_hidden_state.mean(dim=1) for row in ids]).detach().numpy()
    assert len(set(map(len, texts))) > 1
    assert np.allclose(model.embed(problem, problem.x[:9]), wanted, atol=1e-5) == pretrained
    kinds, shares = zip(*model.attention(problem, problem.x[:1]), strict=True)
    assert (kinds.count("name"), kinds.count("variable"), sum(shares)) == (3, 6, pytest.approx(1))


def test_the_real_t5_small_embeds_and_attends_as_in_transformers():
    try:
        load_config(T5_SMALL)
    except InputError as error:
        pytest.skip(str(error))
    problem = task("own", "mixed", 3)
    model = fit("uniso-n", problem, others=[], embedder=T5_SMALL, lipschitz=False).model
    texts = [join(pieces_of(model.seen[0].metadata, problem.space, row)) for row in problem.x]
    plain, tokenizer = (
        T5EncoderModel.from_pretrained(T5_SMALL, attn_implementation="eager"),
        AutoTokenizer.from_pretrained(T5_SMALL),
    )
    with torch.no_grad():
        outputs = [plain(**tokenizer(text, return_tensors="pt"), output_attentions=True) for text in texts]
    wanted = torch.cat([output.last_hidden_state.mean(dim=1) for output in outputs])
    assert model.embed(problem, problem.x) == pytest.approx(wanted.numpy(), abs=1e-4)
    kinds, shares = zip(*model.attention(problem, problem.x[:1]), strict=True)
    assert shares == pytest.approx(torch.cat(outputs[0].attentions).mean(dim=(0, 1, 2)).tolist(), abs=1e-4)
    assert kinds[np.argmax(shares)] == kinds[-1] == "special"  # the end token, as in the paper's Figure 6


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("searcher", ["ea", "bo", "gradient"])
def test_the_expert_climbs_a_slope_with_each_searcher(searcher, device):
    problem = make_problem("mixed", 300)
    fitted = Fitted(
        "bn-expert", problem, device=device, preset="smoke", hidden=(32,), max_steps=100, learning_rate=0.02
    )
    designs = fitted.propose(4, searcher=searcher, generations=8, bo_iterations=10, ascent_steps=50, step_size=0.05)
    assert score(problem.space, designs[0]) - 10 > np.percentile(problem.y, 99)
