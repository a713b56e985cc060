"""Planning: every run of a sweep, named by what produces it and grouped by the fit that it shares."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mbolab.bench.identity import PROTOCOL, digest
from mbolab.bench.plugins import blame
from mbolab.bench.task import Instance
from mbolab.tune.entries import Entry, Resolved, to_json
from mbolab.tune.jobs import Job, ProblemRef, Proposal
from mbolab.tune.listing import Listed, Listing
from mbolab.tune.search import Outcomes, Row, Search
from mbolab.tune.sweep import Sweep

ORACLE_TUNED = "oracle-tuned"


@dataclass(eq=False)
class _Seen:
    """A task in one variant and seed."""

    listed: Listed
    instance: Instance
    ref: ProblemRef
    name: str = field(init=False)  #: its part in the name of a result

    def __post_init__(self) -> None:
        self.name = f"{self.ref.task.digest} {self.ref.variant} {self.ref.digest}{' held out' * self.ref.held_out}"


def plan_sweep(sweep: Sweep) -> "Plan":
    """Check every name and setting, load each task's data, and list the runs. Raises InputError."""
    return Plan(sweep)


class Plan:
    """The runs of an entry with a search stay unnamed until `resume` or `advance` has found its winner."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.listing = sweep, Listing(sweep)
        self.runs: dict[str, Row] = {}  #: each run to be done, by id; equal ones appear once
        self.tuning: list[Row] = []  #: the runs of searches, which no table ranks
        self.searches: list[Search] = []
        self.kept_fits: set[str] = set()  #: those whose models are outside the cache's limit
        self._seen: dict[tuple[Listed, str, int], _Seen] = {}  # of one seed, which bounds the memory
        self._jobs: dict[str, Job] = {}
        self._outcomes: dict[str, Mapping[str, Any]] = {}
        self._finals: dict[object, tuple[Search, list[Row]]] = {}
        self._conclude: dict[Search, partial[None]] = {}
        self._waiting: dict[str, set[Search]] = defaultdict(set)

        tasks = self.listing.tasks
        entries = self.listing.entries(self._see(tasks[0], sweep.variants[0], sweep.seeds[0]).instance.problem)
        cells: dict[tuple[str, Listed, Entry], list[Row]] = {
            (variant, task, entry): [] for variant in sweep.variants for task in tasks for entry in entries
        }
        for seed in sweep.seeds:
            for (variant, task, entry), rows in cells.items():
                target = self._see(task, variant, seed)
                with entry.blamed():
                    rows.append(self._await_search(entry, target) if entry.source.search else self._add(entry, target))
        self.rows = [row for rows in cells.values() for row in rows]  #: in the order of the tables
        self.jobs = self._take_jobs()

    def resume(self, outcomes: Outcomes) -> None:
        """Leave in `jobs` only what has no outcome, and take each search as far as the outcomes allow."""
        self._outcomes.update(outcomes)
        for search in self.searches:
            self._advance(search)
        self.jobs = self._undone(self.jobs) + self._take_jobs()

    def advance(self, outcomes: Outcomes) -> list[Job]:
        """The jobs that searches ask for, now that these runs have ended."""
        self._outcomes.update(outcomes)
        for search in {search for run_id in outcomes for search in self._waiting.pop(run_id, ())}:
            self._advance(search)
        return self._take_jobs()

    def _take_jobs(self) -> list[Job]:
        jobs, self._jobs = self._undone(list(self._jobs.values())), {}
        return jobs

    def _undone(self, jobs: list[Job]) -> list[Job]:
        for job in jobs if self._outcomes else ():
            job.proposals = [proposal for proposal in job.proposals if proposal.run_id not in self._outcomes]
        return [job for job in jobs if job.proposals]

    def _see(self, listed: Listed, variant: str, seed: int) -> _Seen:
        if (key := (listed, variant, seed)) not in self._seen:
            if self._seen and next(iter(self._seen))[2] != seed:
                self._seen.clear()
            with blame(f"The data of the task {listed.task.name} cannot be loaded"):
                instance = listed.task.instance(variant, seed)
            self._seen[key] = _Seen(listed, instance, ProblemRef(listed.ref, variant, seed, instance.digest))
        return self._seen[key]

    def _training_set(self, entry: Entry, resolved: Resolved, target: _Seen) -> list[_Seen]:
        if not entry.method.is_multi_task():
            return [target]
        tasks, variant = self.listing.train_on.get(entry.position, self.listing.tasks), target.ref.variant
        others = [listed for listed in tasks if listed.task.family != target.listed.task.family]
        if len(others) == len(tasks):
            variant = "full"
        else:
            tasks = [target.listed, *others]
        pool = [target if listed is target.listed else self._see(listed, variant, target.ref.seed) for listed in tasks]
        usable = [s for s in pool if not entry.method().decline(s.instance.problem, resolved.fit, resolved.propose)]
        return sorted(usable, key=lambda seen: (seen.listed.task.name, seen.name))

    def _skip_reason(self, entry: Entry, resolved: Resolved, target: _Seen, training: list[_Seen]) -> str:
        problem, method = target.instance.problem, entry.method
        if target.ref.variant == "zero-shot":
            if method.uses_data and any(seen.ref.variant == "zero-shot" for seen in training):
                return "zero-shot needs a multi-task method whose `train_on` leaves this task out"
            if not problem.space.has_box:
                return "the task has no limits, and zero-shot has no rows to take a box from"
        if reason := method().decline(problem, resolved.fit, resolved.propose):
            return str(reason)
        if not training:
            return "the method declines every task in `train_on`"
        fit, propose = resolved.fit_setup.privileges, resolved.propose_setup.privileges
        for seen, wanted in [(target, fit | propose), *((seen, fit) for seen in training)] if fit or propose else ():
            if missing := seen.listed.task.lacks(wanted):
                return f"the settings ask for the {' and '.join(missing)} of {seen.listed.label}, which is not known"
        return ""

    def _add(
        self,
        entry: Entry,
        target: _Seen,
        chosen: Mapping[str, Any] = {},
        tuning_seed: int | None = None,
        queue: bool = True,
    ) -> Row:
        sweep, listed, seed = self.sweep, target.listed, target.ref.seed if tuning_seed is None else tuning_seed
        resolved = entry.resolve(target.instance.problem, listed.label, chosen)
        training = self._training_set(entry, resolved, target)
        code, names, trains = entry.plugin.code.digest, [seen.name for seen in training], entry.method.trains()
        fit_id = digest(PROTOCOL, entry.plugin.name, code, resolved.fit_setup.digest, seed, names)
        run_id = digest(fit_id, target.name, resolved.propose_setup.digest, sweep.budget)
        marks: list[str] = [*resolved.fit_setup.privileges | resolved.propose_setup.privileges]
        if entry.source.search and entry.source.search.select == "oracle":
            marks.append(ORACLE_TUNED)
        row: Row = {
            "run_id": run_id,
            "fit_id": fit_id if trains else None,
            "sweep": 0,
            "entry": entry.index,
            "task": listed.label,
            "variant": target.ref.variant,
            "method": entry.plugin.name,
            "label": entry.label,
            "settings": resolved.changed,
            "chosen": to_json(chosen) if chosen else "",
            "seed": seed,
            "budget": sweep.budget,
            "preset": entry.preset,
            "task_version": listed.task.version,
            "task_options": listed.options,
            "score_range": listed.task.score_range,
            "data_best": target.instance.data_best,
            "marks": " ".join(sorted(marks)),
            "skip": self._skip_reason(entry, resolved, target, training),
            "blocked": "",  # why it fails without running
            "protocol": PROTOCOL,
            "code_digest": code,
            "settings_digest": resolved.digest,
            "task_digest": listed.ref.digest,
            "data_digest": target.ref.digest,
            "training_digest": digest(names) if entry.method.is_multi_task() else "",
        }
        if not queue or row["skip"]:
            return row
        if trains and entry.source.keep_models and tuning_seed is None:
            self.kept_fits.add(fit_id)
        if self.runs.setdefault(run_id, row) is row:
            request, policy = entry.needs(target.instance.problem)
            if (key := fit_id if trains else run_id) not in self._jobs:
                problems = tuple(seen.ref for seen in training)
                self._jobs[key] = Job(entry.plugin, row["fit_id"], problems, seed, resolved.fit_setup, request, policy)
            proposal = Proposal(run_id, target.ref, resolved.propose_setup, sweep.budget, policy.timeout)
            self._jobs[key].proposals.append(proposal)
        return row

    def _await_search(self, entry: Entry, target: _Seen) -> Row:
        """A selection from offline data may see only this seed's rows, so seeds share it only if they share those."""
        spec, problem, listed = entry.source.search, target.instance.problem, target.listed
        assert spec is not None
        row = self._add(entry, target, entry.corner, queue=False)
        row.update(run_id="", fit_id=None, skip="", settings="{}", chosen="", settings_digest="")
        if spec.select == "offline" and len(problem.y) < 3:
            return row | {"skip": "a search on the offline data needs rows to hide"}
        data = (row["data_digest"], row["training_digest"]) if spec.select == "offline" else ()
        if (key := (entry, listed, row["variant"], data)) not in self._finals:
            place = {name: row[name] for name in ("label", "method", "task", "variant")}
            queue = partial(self._add_trial, entry, listed, row["variant"], row["seed"])
            self.searches.append(search := Search(spec, entry.search_space(), place, queue))
            self._finals[key] = search, []
            self._conclude[search] = partial(self._add_winner, entry, listed, *self._finals[key])
        search, rows = self._finals[key]
        search.seeds.append(row["seed"])
        rows.append(row)
        return row

    def _add_trial(self, entry: Entry, listed: Listed, variant: str, seed: int, values: dict[str, Any]) -> list[Row]:
        spec, rows = entry.source.search, []
        assert spec is not None
        for tuning_seed in spec.tuning_seeds:
            target = self._see(listed, variant, seed if spec.select == "offline" else tuning_seed)
            if spec.select == "offline":
                target = _Seen(listed, target.instance, replace(target.ref, held_out=True))
            with entry.blamed():
                rows.append(row := self._add(entry, target, values, tuning_seed))
            row["label"] += " (search)"
            row["variant"] += " (held out)" * target.ref.held_out
        self.tuning += rows
        return rows

    def _advance(self, search: Search) -> None:
        for run_id in search.advance(self._outcomes):
            self._waiting[run_id].add(search)
        if search.winner:
            self._conclude.pop(search)()

    def _add_winner(self, entry: Entry, listed: Listed, search: Search, rows: list[Row]) -> None:
        winner = search.winner
        assert winner is not None
        for row in rows:
            if winner.status == "skipped":
                row["skip"] = winner.error
            elif winner.status == "failed":
                row |= {"run_id": digest("search", row["label"], listed.label, row["variant"], row["seed"])}
                row |= {"blocked": f"No trial of the search succeeded: {winner.error}"}
                row |= {"chosen": to_json(winner.values)}
            else:
                with entry.blamed():
                    row |= self._add(entry, self._see(listed, row["variant"], row["seed"]), winner.values)
