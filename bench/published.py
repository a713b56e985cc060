"""The result tables of two papers, as `published:gtg` and `published:uniso`."""

from dataclasses import dataclass, replace
from importlib.resources import files

from mbolab.bench.errors import InputError, match
from mbolab.bench.reader import Table, parse_csv

PREFIX = "published:"


@dataclass(frozen=True)
class Paper:
    citation: str
    main_table: str
    caveat: str


PAPERS = {
    "gtg": Paper(
        "Yun et al., Guided Trajectory Generation with Diffusion Models for Offline Model-based Optimization, "
        "NeurIPS 2024",
        "1",
        "The paper calls its spreads standard errors, but they have the size of standard deviations and are read as "
        "such unless --spread se is given.",
    ),
    "uniso": Paper(
        "Tan et al., Towards Universal Offline Black-Box Optimization via Learning Language Model Embeddings, "
        "ICML 2025",
        "2",
        "The paper does not give its number of seeds.",
    ),
}


def published_table(name: str, by: str = "best") -> tuple[Table, str]:
    """`published:gtg` or `published:uniso/8`, and its credit."""
    paper_name, _, number = name[len(PREFIX) :].partition("/")
    paper_name = match("paper", paper_name, PAPERS)
    if by != "best":
        raise InputError(f"{name} holds only each run's best score, not the {by}.")
    paper, table = PAPERS[paper_name], parse_csv(files("mbolab.bench").joinpath("published.csv").read_bytes(), name)
    cells = table.cells[table.cells["paper"] == paper_name]
    number = match(f"table of {paper_name}", number or paper.main_table, set(cells["table"]))
    credit = f"Table {number} of {paper.citation}. {paper.caveat}"
    return replace(table, cells=cells[cells["table"] == number]), credit
