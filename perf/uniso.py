"""Time UniSO at its published size, beside a plain version of it.

python perf/uniso.py [step] [inference] [regressor] [--device cuda]

On a CPU this counts the time of one thread, on small batches, and scales it to a batch of 128.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import torch
from plain_uniso import TRAINING_LENGTH, PlainUniso, mean

from mbolab.bench import Context, Problem, Real, Space, load_task
from mbolab.methods.blocks.training import autocast
from mbolab.methods.uniso.method import UnisoN, UnisoT
from mbolab.methods.uniso.number_model import NumberModel
from mbolab.methods.uniso.settings import T5_SMALL
from mbolab.methods.uniso.strings import FIELDS, join, metadata_of, metadata_pieces, pieces_of
from mbolab.methods.uniso.token_model import TokenModel

BATCH = 128
THINNING = 50  # the mix keeps one row in so many of each task, to spare the tokenizer
OTHERS = ("tfbind10", "superconductor", "gtopx2", "gtopx3", "gtopx4", "gtopx6")


def seconds(action, options):
    """The shortest of a few runs, after one to warm up."""

    def now():
        if options.device == "cpu":
            return time.process_time()
        torch.cuda.synchronize()
        return time.perf_counter()

    times = []
    for _ in range(1 + options.repeats):
        start = now()
        action()
        times.append(now() - start)
    return min(times[1:])


def thinned(problem):
    return replace(problem, x=problem.x[::THINNING], y=problem.y[::THINNING])


def tfbind8():
    return [thinned(load_task("tfbind8").problem())]


def nine_tasks():
    """Ant and D'Kitty are random numbers in their shapes, so that this needs no simulator."""
    rng, robots = np.random.default_rng(0), []
    for name, dim in (("ant", 60), ("dkitty", 56)):
        x, about = rng.normal(size=(10_004, dim)), "The shape of a robot's legs. The score is how well it moves."
        robots.append(Problem(name, about, Space([Real()] * dim, x), x, rng.normal(0, 100, len(x))))
    return tfbind8() + [thinned(problem) for problem in (*robots, *(load_task(name).problem() for name in OTHERS))]


def texts(problems, n):
    """Strings, metadata and scores of `n` rows, spread evenly over all the problems' rows."""
    rows = [(problem, row) for problem in problems for row in range(len(problem.y))]
    rows = [(p, row, metadata_of(p, FIELDS, {})) for p, row in rows[:: len(rows) // n][:n]]
    strings = [join(pieces_of(about, p.space, p.x[row])) for p, row, about in rows]
    return strings, [join(metadata_pieces(about)) for *_, about in rows], np.array([p.y[row] for p, row, _ in rows])


def paper(method, stage, options, **changes):
    sources = dict.fromkeys(("tokenizer", "metadata_encoder", "embedder"), options.t5)
    settings = getattr(method, stage)
    values = method.presets["paper"] | sources | changes
    return settings.parse({name: value for name, value in values.items() if name in settings.model_fields})


def backward(loss, options):
    with autocast(torch.device(options.device), True):
        value = loss()
    value.backward()


def our_step(problems, options):
    """Forward and backward, for a batch of 128."""
    batch, context = BATCH if options.device == "cuda" else 32, Context(0, options.device)
    model = TokenModel.untrained(paper(UnisoT, "FitSettings", options, batch_size=batch), context.rng)
    (phase,) = model.to(options.device).phases(problems, model.meet(problems, options.device), context)
    phase.model.train()
    return seconds(lambda: backward(phase.loss, options), options) * BATCH / batch


def our_inference(options):
    """For one design of TFBind8."""
    (problem,) = tfbind8()
    model = TokenModel.untrained(paper(UnisoT, "FitSettings", options), np.random.default_rng(0))
    rate = model.to(options.device).eval().rater(problem, paper(UnisoT, "ProposeSettings", options))
    return seconds(lambda: rate(problem.x[:BATCH]), options) / BATCH


def step(options):
    batch, plain = BATCH if options.device == "cuda" else 4, PlainUniso(options.t5).to(options.device).train()
    mixes = {"TFBind8": tfbind8(), "nine tasks": nine_tasks()}
    rows = texts(mixes["nine tasks"], batch)  # padding makes every batch cost the same
    slow = seconds(lambda: backward(lambda: plain.loss(*rows), options), options) * BATCH / batch
    for name, problems in mixes.items():
        fast = our_step(problems, options)
        print(f"UniSO-T step, {name}: {fast:.3g} s; plain {slow:.3g} s, {slow / fast:.1f}x")


def inference(options):
    batch, plain = BATCH if options.device == "cuda" else 16, PlainUniso(options.t5).to(options.device).eval()
    strings = texts(tfbind8(), batch)[0]
    fast, slow = our_inference(options), seconds(lambda: plain.predict(strings), options) / batch
    print(f"UniSO-T inference, TFBind8: {fast * 1e3:.3g} ms a design; plain {slow * 1e3:.3g} ms, {slow / fast:.1f}x")


def regressor(options):
    problems, context = [thinned(tfbind8()[0])], Context(0, options.device)
    model = NumberModel.untrained(paper(UnisoN, "FitSettings", options), context.rng).to(options.device)
    pool, plain = model.meet(problems, options.device), PlainUniso(options.t5).to(options.device).eval()
    phase, batch = model.phases(problems, pool, context)[-1], BATCH if options.device == "cuda" else 8
    fast = seconds(lambda: backward(phase.loss, options), options)
    once = seconds(lambda: model.embed(problems[0], problems[0].top(batch)), options) * BATCH / batch
    inputs = plain.tokens(texts(problems, batch)[0], TRAINING_LENGTH)
    each = seconds(lambda: mean(plain.reader(**inputs).last_hidden_state, inputs.attention_mask), options)
    slow = fast + each * BATCH / batch
    print(
        f"UniSO-N regressor step, TFBind8: {fast:.3g} s, after {once:.3g} s once for its rows; plain {slow:.3g} s, "
        f"{slow / (fast + once / model.settings.epochs):.0f}x over {model.settings.epochs} epochs"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (step, inference, regressor)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--t5", default=T5_SMALL, help="a hub name or a folder")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.parts:
        parts[name](options)
