"""Time the baselines on one core: what batching gains over the originals' loops, and each `quick` run.

python perf/baselines.py cma|batching|quick [METHOD ...]

Times are CPU seconds. The data must be in MBOLAB_DATA. Linux only.
"""

import resource
import subprocess
import sys
import time

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from mbolab.bench import Context, load_task
from mbolab.methods import BUILT_IN, method_catalog
from mbolab.methods.baselines import ram
from mbolab.methods.blocks.ascent import ascend
from mbolab.methods.blocks.cma import cma_es
from mbolab.methods.blocks.codec import Codec
from mbolab.methods.blocks.surrogate import Surrogate

BUDGET = 128
TASKS = ("tfbind8", "gtopx2")
TEST_FUNCTIONS = {
    "sphere": lambda x: (x**2).sum(axis=-1),
    "ellipsoid": lambda x: (1e6 ** np.linspace(0, 1, x.shape[-1]) * x**2).sum(axis=-1),
    "Rosenbrock": lambda x: (100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2).sum(axis=-1),
    "Rastrigin": lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=-1),
}


def timed(function, *arguments):
    started = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - started


def fitted(name, problem):
    """The method, its `quick` model and its settings for proposing."""
    method = method_catalog()[name].load()()
    values = method.preset("quick", problem)
    fit, propose = (
        stage.parse({key: value for key, value in values.items() if key in stage.model_fields})
        for stage in (method.FitSettings, method.ProposeSettings)
    )
    torch.manual_seed(0)
    return method, method.fit(problem, fit, Context()), propose


def one_by_one(fitness, starts, generations, whole_generations=True):
    """The best fitness of a run of the cma package from each start."""
    import cma

    best = []
    for seed, start in enumerate(starts, 1):
        search = cma.CMAEvolutionStrategy(start, 0.5, {"seed": seed, "verbose": -9})
        for _ in range(generations):
            points = search.ask()
            values = fitness(np.array(points)) if whole_generations else [fitness(x[None])[0] for x in points]
            search.tell(points, [-value for value in values])
        best.append(-search.result.fbest)
    return np.array(best)


def compare_cma():
    problem = load_task("gtopx2").problem()
    _, model, _ = fitted("cma-es", problem)
    starts = model.codec.encode(problem.top(BUDGET)).astype(float)
    (_, ours), seconds = timed(cma_es, model.rate_features, starts, 0.5, 100, np.random.default_rng(0))
    print(f"| {BUDGET} runs of 100 generations | Seconds | Relative | Median fitness |\n{'|---' * 4}|")
    print(f"| `cma_es` | {seconds:.1f} | 1 | {np.median(ours):.0f} |")
    for label, whole in [("a point", False), ("a generation", True)]:
        theirs, slow = timed(one_by_one, model.rate_features, starts, 100, whole)
        print(f"| `cma`, rating {label} at a time | {slow:.1f} | {slow / seconds:.1f} | {np.median(theirs):.0f} |")

    print(f"\n| log10 of the best value: quartiles of 32 runs | `cma_es` | `cma` |\n{'|---' * 3}|")
    starts = np.full((32, 10), 2.0)
    for name, function in TEST_FUNCTIONS.items():

        def fitness(x, function=function):
            return -function(x)

        found = cma_es(fitness, starts, 0.5, 100, np.random.default_rng(0))[1], one_by_one(fitness, starts, 100)
        cells = [", ".join(f"{value:.2f}" for value in np.percentile(np.log10(-best), [25, 50, 75])) for best in found]
        print(f"| {name} | {' | '.join(cells)} |")


def compare_batching():
    problem = load_task("gtopx2").problem()
    codec = Codec(problem.space, problem.x)
    features, targets = torch.tensor(codec.encode(problem.x)), torch.randn(len(problem.y))
    model, five = Surrogate(codec, (256, 256), "relu"), Surrogate(codec, (256,), "leaky", 5)
    singles = [Surrogate(codec, (256,), "leaky") for _ in range(5)]
    lists = torch.stack([torch.randperm(len(features))[:1000] for _ in range(128)])

    def train(networks):
        for network in networks * 200:
            network.errors(features[:100], targets[:100]).mean().backward()

    def climb(groups):
        for starts in np.split(features[:BUDGET].numpy(), groups):
            ascend(model.rating, starts, codec.limits(), 100, 1e-3, "cpu", "adam")

    def rank(once):
        ratings = ram.rate_lists(model.rating, features, lists) if once else model.rating(features[lists.flatten()])
        ram.listnet(ratings.view_as(lists), targets[lists]).mean().backward()

    print(f"| Work | Batched, s | Looped, s | Relative |\n{'|---' * 4}|")
    for label, function, batched, looped in [
        ("200 gradients of five members", train, [five], singles),
        (f"100 steps from {BUDGET} starts", climb, 1, BUDGET),
        ("One `ram` gradient, 128 lists of 1,000", rank, True, False),
    ]:
        function(batched)
        quick, slow = timed(function, batched)[1], timed(function, looped)[1]
        print(f"| {label} | {quick:.2f} | {slow:.2f} | {slow / quick:.1f} |")


def run_quick(name):
    def run(problem):
        method, model, settings = fitted(name, problem)
        method.propose(problem, model, settings, BUDGET, Context())

    seconds = [timed(run, load_task(task).problem())[1] for task in TASKS]
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"| `{name}` | {' | '.join(f'{each:.1f}' for each in seconds)} | {megabytes:.0f} |")


def time_quick(names):
    baselines = [name for name, target in BUILT_IN.items() if any(p in target for p in ("baselines", "grad_", "cma_"))]
    print(f"| Method | TFBind8, s | GTOPX 2, s | Peak MB |\n{'|---' * 4}|", flush=True)
    for name in names or baselines:
        subprocess.run([sys.executable, __file__, "--one", name], check=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        match sys.argv[1:]:
            case ["cma"]:
                compare_cma()
            case ["batching"]:
                compare_batching()
            case ["quick", *names]:
                time_quick(names)
            case ["--one", name]:
                run_quick(name)
            case _:
                sys.exit(__doc__)
