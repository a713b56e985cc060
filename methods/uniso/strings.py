"""Metadata and designs as text."""

import re
from collections.abc import Collection, Mapping
from typing import Literal, get_args

from mbolab.bench import Array, Problem, Space

MetadataField = Literal["name", "description", "objective"]
FIELDS: tuple[MetadataField, ...] = get_args(MetadataField)
Metadata = dict[MetadataField, str]

#: A stretch of text and its kind: a metadata field, `variable`, `value` or `syntax`.
Piece = tuple[str, str]


def metadata_of(problem: Problem, fields: Collection[MetadataField], given: Mapping[str, Metadata]) -> Metadata:
    """The chosen fields. Unless `given` has them, the objective is the last of the description's sentences."""
    *sentences, last = re.split(r"(?<=\.)\s+", problem.description.strip())
    description, objective = (" ".join(sentences), last) if sentences else (last, "")
    own: Metadata = {"name": problem.name, "description": description.rstrip("."), "objective": objective.rstrip(".")}
    own |= given.get(problem.name, {})
    return {field: own[field] for field in FIELDS if field in fields}


def metadata_pieces(metadata: Metadata) -> list[Piece]:
    pieces: list[Piece] = []
    for field, text in metadata.items():
        pieces += [(f"{', ' if pieces else ''}{field}: '", "syntax"), (text, field), ("'", "syntax")]
    return pieces


def pieces_of(metadata: Metadata, space: Space, design: Array) -> list[Piece]:
    """`name: 'N', description: 'D', objective: 'O'. x0: 0.1234, x1: '3', x2: 7`, for a real, a category, an integer."""
    pieces = metadata_pieces(metadata)
    for index, value in enumerate(design.tolist()):
        quote = "'" * bool(space.is_categorical[index])
        pieces += [
            (", " if index else ". " * bool(metadata), "syntax"),
            (f"x{index}", "variable"),
            (f": {quote}", "syntax"),
            (f"{value:z.0f}" if space.is_discrete[index] else f"{value:z.4f}", "value"),
            (quote, "syntax"),
        ]
    return pieces


def join(pieces: list[Piece]) -> str:
    return "".join(text for text, _ in pieces)
