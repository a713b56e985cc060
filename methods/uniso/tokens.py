"""Designs as tokens: their text through a language model's tokenizer, or the compact numeric form."""

import math
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer as Backend

from mbolab.bench import Array, InputError, Space
from mbolab.methods.uniso.record import Subject
from mbolab.methods.uniso.strings import join, metadata_pieces, pieces_of

Rows = NDArray[np.intp]
_FIRST_SIZE = 0.2  # of compact embeddings; at T5's usual 1, a short fit hardly moves them
_PADDING = 1.2  # a group's longest row is at most this many times its shortest


@dataclass(frozen=True)
class Tokens:
    """Rows of positions. Each position is a weighted bag of vocabulary entries; in text, a bag of one."""

    ids: NDArray[np.int32]  #: (n, positions, bag)
    weights: NDArray[Any]  #: the same shape; 0 marks padding
    lengths: Rows

    @classmethod
    def stack(cls, parts: Sequence["Tokens"]) -> "Tokens":
        lengths = np.concatenate([part.lengths for part in parts])
        shape = (len(lengths), *np.max([part.ids.shape[1:] for part in parts], axis=0))
        ids, weights, start = np.zeros(shape, np.int32), np.zeros(shape, parts[0].weights.dtype), 0
        for part in parts:
            n, positions, bag = part.ids.shape
            where = np.s_[start : start + n, :positions, :bag]
            ids[where], weights[where], start = part.ids, part.weights, start + n
        return cls(ids, weights, lengths)

    def take(self, rows: Rows) -> "Tokens":
        longest = self.lengths[rows].max()
        return Tokens(self.ids[rows, :longest], self.weights[rows, :longest], self.lengths[rows])

    def groups(self, most: int) -> Iterator[Rows]:
        """The rows in groups of about equal length, each of at most `most` positions unless it is a single row."""
        order = np.argsort(-self.lengths, kind="stable")
        while len(order):
            longest = self.lengths[order[0]]
            count = min(np.count_nonzero(self.lengths[order] * _PADDING >= longest), max(1, most // longest))
            yield order[:count]
            order = order[count:]


class Tokenizer(ABC):
    size: int  #: of the vocabulary
    block: int  #: rows to rate at once

    @abstractmethod
    def encode(self, subject: Subject, space: Space, x: Array) -> Tokens:
        """Whole designs, each after the metadata."""

    @abstractmethod
    def kinds(self, subject: Subject, space: Space, design: Array) -> list[str]:
        """What each position of one design stands for."""

    def blocks(self, subject: Subject, space: Space, x: Array) -> Iterator[Tokens]:
        for start in range(0, len(x), self.block):
            yield self.encode(subject, space, x[start : start + self.block])

    def reader(self, subject: Subject, space: Space, x: Array) -> Callable[[Rows], Tokens]:
        """A way to get the tokens of rows of `x` again and again."""
        return lambda rows: self.encode(subject, space, x[rows])

    def state(self) -> dict[str, Any] | None:
        """What a saved model must hold to rebuild this, beyond its settings."""
        return None


class TextTokenizer(Tokenizer):
    """A language model's tokenizer. `limit` is the longest text that the model can read, if it has a limit."""

    block = 256

    def __init__(self, definition: str, limit: int | None = None) -> None:
        self.backend, self.limit = Backend.from_str(definition), limit
        self.backend.no_truncation()
        self.backend.no_padding()
        self.size = self.backend.get_vocab_size()

    def encode(self, subject: Subject, space: Space, x: Array) -> Tokens:
        return self.encode_texts([join(pieces_of(subject.metadata, space, design)) for design in x], subject.name)

    def encode_texts(self, texts: Sequence[str], owner: str) -> Tokens:
        rows = [self.backend.encode(text).ids for text in texts]
        lengths = np.array([len(row) for row in rows])
        if self.limit and lengths.max() > self.limit:
            raise InputError(
                f"A text of {owner} has {lengths.max()} tokens, and the language model reads at most {self.limit}. "
                "Choose another model: no variable is cut off."
            )
        real = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(real.shape, np.int32)
        ids[real] = np.concatenate(rows)
        return Tokens(ids[..., None], real[..., None], lengths)

    def kinds(self, subject: Subject, space: Space, design: Array) -> list[str]:
        """A token that spans several pieces, such as `4,`, counts as the first that is not syntax."""
        pieces = pieces_of(subject.metadata, space, design)
        letters, encoding = [kind for text, kind in pieces for _ in text], self.backend.encode(join(pieces))
        return [
            "special" if special else next((kind for kind in letters[start:end] if kind != "syntax"), "syntax")
            for (start, end), special in zip(encoding.offsets, encoding.special_tokens_mask, strict=True)
        ]

    def reader(self, subject: Subject, space: Space, x: Array) -> Callable[[Rows], Tokens]:
        return Tokens.stack(list(self.blocks(subject, space, x))).take

    def state(self) -> dict[str, Any]:
        return {"definition": self.backend.to_str(), "limit": self.limit}


WORDS, _CATEGORIES, _NUMBERS, _CROSSED = 1024, 1024, 2048, 4096  # the parts of the compact vocabulary, in this order
_SHARED = WORDS + _CATEGORIES + _NUMBERS


@lru_cache(maxsize=256)
def words(text: str) -> NDArray[np.int32]:
    """An id for each word, by hashing, so that a new task needs no new vocabulary."""
    return np.array([zlib.crc32(word.encode()) % WORDS for word in re.findall(r"\w+", text.lower())], np.int32)


class CompactTokenizer(Tokenizer):
    """A position for each metadata field, the bag of its words; then `slots` positions that share out the variables.

    `x3: '2'` is one entry of the vocabulary. `x3: 0.37` is a blend of the entries for the two nearest of x3's levels.
    All tasks share those entries. Each comes with a second one, chosen by a hash of it and the metadata, which starts
    at 0 and learns what the value means in one task. All rows of all tasks are equally long.
    """

    size, block = _SHARED + _CROSSED, 2048

    def __init__(self, slots: int, levels: int) -> None:
        self.slots, self.levels = slots, levels

    def encode(self, subject: Subject, space: Space, x: Array) -> Tokens:
        (n, dim), marks, column = x.shape, subject.levels, np.arange(space.dim)
        below = (x[:, :, None] >= marks[:, 1:-1]).sum(axis=2)
        gap = marks[column, below + 1] - marks[column, below]
        share = np.where(space.is_categorical, 0, (x - marks[column, below]) / np.where(gap > 0, gap, 1))
        number = WORDS + _CATEGORIES + column % (_NUMBERS // self.levels) * self.levels + below
        choices = np.where(space.is_categorical, space.high + 1, 0)
        category = WORDS + (choices.cumsum() - choices + x * space.is_categorical) % _CATEGORIES

        each = math.ceil(dim / self.slots)
        ids, weights = np.zeros((n, self.slots * each, 2), np.int32), np.zeros((n, self.slots * each, 2), np.float32)
        ids[:, :dim, 0], ids[:, :dim, 1] = np.where(space.is_categorical, category, number), number + 1
        weights[:, :dim, 0], weights[:, :dim, 1] = (1 - share) / each**0.5, share / each**0.5
        crossed = _SHARED + (ids + zlib.crc32(join(metadata_pieces(subject.metadata)).encode()) % _CROSSED) % _CROSSED
        ids, weights = np.dstack([ids, crossed]), np.dstack([weights, weights])

        fields = [words(f"{field} {text}") for field, text in subject.metadata.items()]
        shape = (n, len(fields) + self.slots, max([4 * each, *map(len, fields)]))
        tokens = Tokens(np.zeros(shape, np.int32), np.zeros(shape, np.float32), np.full(n, shape[1]))
        for position, field in enumerate(fields):
            tokens.ids[:, position, : len(field)], tokens.weights[:, position, : len(field)] = field, len(field) ** -0.5
        where = np.s_[:, len(fields) :, : 4 * each]
        tokens.ids[where], tokens.weights[where] = (part.reshape(n, self.slots, -1) for part in (ids, weights))
        return tokens

    def kinds(self, subject: Subject, space: Space, design: Array) -> list[str]:
        used = math.ceil(space.dim / math.ceil(space.dim / self.slots))
        return [*subject.metadata, *["value"] * used, *["syntax"] * (self.slots - used)]

    def first_embeddings(self, width: int, rng: np.random.Generator) -> Array:
        """Random embeddings in which each variable's levels lie on a line, so that close values start out close."""
        table, variables = rng.standard_normal((self.size, width)), _NUMBERS // self.levels
        lines = rng.standard_normal((variables, 1, width)) * np.linspace(-1.5, 1.5, self.levels)[:, None]
        lines += 0.5 * rng.standard_normal((variables, 1, width))
        table[WORDS + _CATEGORIES :][: variables * self.levels] = lines.reshape(-1, width)
        table[_SHARED:] = 0
        return _FIRST_SIZE * table
