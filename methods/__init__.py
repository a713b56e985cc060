"""The registry of methods.

A method's module imports torch only inside `fit` and `propose`, so that listing and planning stay quick.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from mbolab.bench import Method
from mbolab.bench.plugins import Catalog, PluginSource

if TYPE_CHECKING:
    import pandas as pd

BUILT_IN = {
    "random": "mbolab.methods.uniform:Random",
    "screen": "mbolab.methods.screen:Screen",
    "scout": "mbolab.methods.scout.method:Scout",
    "grad-ascent": "mbolab.methods.grad_ascent:GradAscent",
    "grad-ascent-mean": "mbolab.methods.grad_ascent:GradAscentMean",
    "grad-ascent-min": "mbolab.methods.grad_ascent:GradAscentMin",
    "cma-es": "mbolab.methods.cma_es:CmaEs",
    "bo-qei": "mbolab.methods.baselines.bo_qei:BoQei",
    "reinforce": "mbolab.methods.baselines.reinforce:Reinforce",
    "coms": "mbolab.methods.baselines.coms:Coms",
    "nemo": "mbolab.methods.baselines.nemo:Nemo",
    "roma": "mbolab.methods.baselines.roma:Roma",
    "iom": "mbolab.methods.baselines.iom:Iom",
    "bdi": "mbolab.methods.baselines.bdi:Bdi",
    "ict": "mbolab.methods.baselines.ict:Ict",
    "tri-mentoring": "mbolab.methods.baselines.tri_mentoring:TriMentoring",
    "fgm": "mbolab.methods.baselines.fgm:Fgm",
    "match-opt": "mbolab.methods.baselines.match_opt:MatchOpt",
    "ram": "mbolab.methods.baselines.ram:Ram",
    "cbas": "mbolab.methods.baselines.cbas:Cbas",
    "mins": "mbolab.methods.baselines.mins:Mins",
    "ddom": "mbolab.methods.baselines.ddom:Ddom",
    "expt": "mbolab.methods.baselines.expt:Expt",
    "bonet": "mbolab.methods.baselines.bonet:Bonet",
    "pgs": "mbolab.methods.baselines.pgs:Pgs",
    "gtg": "mbolab.methods.gtg.method:Gtg",
    "uniso-t": "mbolab.methods.uniso.method:UnisoT",
    "uniso-n": "mbolab.methods.uniso.method:UnisoN",
    "bn-expert": "mbolab.methods.bn_expert:BnExpert",
}


def method_catalog(plugins: Iterable[PluginSource] = ()) -> Catalog[Method]:
    return Catalog(Method, BUILT_IN, plugins)  # type: ignore[type-abstract]


def list_methods(plugins: Iterable[str | Path] = ()) -> "pd.DataFrame":
    """A row for each method."""
    return method_catalog(plugins).table()


def method_settings(name: str, plugins: Iterable[str | Path] = ()) -> "pd.DataFrame":
    """A row for each setting of a method, with the stage that it changes."""
    import pandas as pd

    method = method_catalog(plugins)[name].load()
    stages = {"fit": method.FitSettings, "propose": method.ProposeSettings}
    table = pd.concat(
        [settings.describe().assign(stage=stage) for stage, settings in stages.items()], ignore_index=True
    )
    return table[["setting", "stage", "default", "meaning"]]
