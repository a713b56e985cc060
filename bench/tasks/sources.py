"""Where Design-Bench's files are published, now that its own storage is gone. Each is pinned to one revision."""

import csv
from importlib.resources import files

SOO_BENCH = (
    "https://raw.githubusercontent.com/zhuyiyi-123/SOO-Bench/"
    "db9fba5a062c5fe2e8e98b12c6735726275b38b9/soo_bench/design_bench_data"
)
COMMUNITY_MIRROR = (
    "https://huggingface.co/datasets/beckhamc/design_bench_data/resolve/79006c5105c6d0da75b2d9b599f31a5e74136778"
)


def tfbind_sources(path: str) -> tuple[str, ...]:
    return f"{SOO_BENCH}/{path}", f"{COMMUNITY_MIRROR}/{path}"


def shard_checksums(folder: str) -> dict[str, str]:
    """The SHA-256 of the values in each shard of a folder, by path. Designs and scores alternate, in numeric order."""
    with files("mbolab.bench.tasks").joinpath("checksums.csv").open(encoding="utf-8") as file:
        return {row["path"]: row["sha256"] for row in csv.DictReader(file) if row["path"].startswith(f"{folder}/")}
