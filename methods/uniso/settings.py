"""UniSO's settings. The defaults are `quick`."""

import ast
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from mbolab.methods.blocks.searchers.settings import PAPER_SEARCH, SMOKE_SEARCH, Searcher, SearchSettings
from mbolab.methods.blocks.settings import TrainingSettings, Widths
from mbolab.methods.uniso.record import Header, read_header
from mbolab.methods.uniso.strings import FIELDS, Metadata, MetadataField

T5_SMALL = "google-t5/t5-small"
HOOK = "extra_loss"
#: Settings that name something outside a saved model. It needs none of them again.
_OUTSIDE = {"weights", "tokenizer", "embedder", "metadata_encoder", "extra_loss"}


def _folder_or_name(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str) or value in ("compact", "words"):
        return value
    local = value.startswith((".", "~")) or Path(value).is_absolute()
    return Path(value) if local or ((info.context or {}).get("folder", Path()) / value).is_dir() else value


#: A language model: a folder, whose contents then name the results, or else a name on the Hugging Face hub.
Source = Annotated[str | Path, BeforeValidator(_folder_or_name)]


class AdamWSettings(TrainingSettings):
    batch_size: int = Field(128, ge=2)
    warm_up: PositiveInt = 1000
    """The steps over which a cosine schedule warms up, or a tenth of all the steps if that is fewer."""
    weight_decay: NonNegativeFloat = 0.01
    """AdamW's decay."""
    mixed_precision: bool = True
    """Train in bfloat16 on a GPU that has it."""


class UnisoFitSettings(AdamWSettings):
    method: ClassVar[str]

    weights: Path | None = None
    """A file from `mbolab save-model`, to use in place of training. Only `metadata` still applies, to new tasks."""
    tokenizer: Source = "compact"
    """compact, or a language model whose tokenizer reads the designs' text."""
    slots: PositiveInt = 4
    """The compact tokenizer's positions for a design's variables."""
    levels: int = Field(5, ge=2, le=256)
    """The compact tokenizer's entries for each number."""
    width: PositiveInt = 64
    """The width of a T5 that is trained from scratch."""
    layers: PositiveInt = 2
    """Its encoder's layers."""
    heads: PositiveInt = 4
    """Its attention heads."""
    head_width: PositiveInt = 16
    """The width of each."""
    feed_forward: PositiveInt = 128
    """The width of its feed-forward layers."""
    dropout: float = Field(0, ge=0, le=0.9)
    """Its dropout."""
    metadata_fields: tuple[MetadataField, ...] = FIELDS
    """Which of name, description and objective the model reads."""
    metadata: dict[str, Metadata] = {}
    """Texts to use in place of a task's own, as {TASK: {FIELD: TEXT}}."""
    metadata_encoder: Source = "words"
    """What says how alike two tasks' metadata are: their word counts (words), or a frozen language model."""
    contrastive: bool = True
    """Add the metadata contrastive loss. Vanilla UniSO has neither this nor the next."""
    lipschitz: bool = True
    """Add the Lipschitz loss."""
    balance: bool = True
    """Scale each added loss to the size of the main one."""
    added_weight: PositiveFloat = 0.05
    """A factor on each added loss, after any balancing."""
    contrastive_temperature: PositiveFloat = 0.07
    """The contrastive loss's τ."""
    extra_loss: Path | None = None
    """A Python file whose `extra_loss(inputs, metadata)` gives one more loss, from a batch's projected embeddings."""

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if self.weights:
            self.saved()
        if self.extra_loss:
            try:
                statements = ast.parse(self.extra_loss.read_bytes()).body
            except (OSError, SyntaxError) as error:
                raise ValueError(f"extra_loss: {self.extra_loss} is not a Python file: {error}") from None
            if not any(isinstance(each, ast.FunctionDef) and each.name == HOOK for each in statements):
                raise ValueError(f"extra_loss: {self.extra_loss} must define {HOOK}(inputs, metadata)")
        return self

    def saved(self) -> Header:
        assert self.weights is not None
        return read_header(self.weights, self.method)

    @classmethod
    def of_header(cls, header: Header) -> Self:
        return cls.parse({name: value for name, value in header.settings.items() if name not in _OUTSIDE})

    def in_effect(self) -> Self:
        """These settings, or those of the saved model that they name."""
        return self.of_header(self.saved()) if self.weights else self


class TokenFitSettings(UnisoFitSettings):
    method = "uniso-t"

    epochs: PositiveInt = 40
    max_steps: PositiveInt | None = 6000
    batch_size: int = Field(256, ge=2)
    decoder_layers: PositiveInt = 1
    """The decoder's layers."""
    target: Literal["rank", "raw"] = "rank"
    """What the P10 tokens spell: a score's rank within its task, from 1 to below 10, or the score itself."""
    digits: int = Field(1, ge=1, le=12)
    """The digits of the P10 mantissa."""


class NumberFitSettings(UnisoFitSettings):
    method = "uniso-n"

    max_steps: PositiveInt | None = 8000
    added_weight: PositiveFloat = 1
    weight_decay: NonNegativeFloat = 1e-5
    embedder: Source | None = None
    """A language model, read with its own tokenizer; null is a T5 encoder from scratch, of the sizes set here."""
    pretrained: bool = True
    """False takes only the embedder's architecture and tokenizer, with random weights."""
    embedder_epochs: PositiveInt = 20
    """Passes over the data in the first stage, which trains the embedder on the added losses alone."""
    embedder_max_steps: PositiveInt | None = 2500
    """A cap on the steps of that stage, or null for none."""
    embedder_learning_rate: PositiveFloat = 3e-3
    """AdamW's rate in that stage."""
    head: Literal["mlp", "tnp-ucb", "tnp-ed"] = "mlp"
    """The regressor: an MLP, or a transformer neural process with a Gaussian (ucb) or a plain (ed) output."""
    hidden: Widths = (256, 256)
    """The widths of the MLP's hidden layers."""
    tnp_width: int = Field(64, ge=4, multiple_of=4)
    """The neural process's width."""
    tnp_layers: PositiveInt = 2
    """Its layers."""
    tnp_context: PositiveInt = 32
    """Its context: this many random rows of a task in training, and the best rows in a search."""

    def first_stage(self) -> Self:
        """These settings, with the length and the rate of the embedder's stage."""
        names = ("epochs", "max_steps", "learning_rate")
        return self.model_copy(update={name: getattr(self, f"embedder_{name}") for name in names})


class UnisoProposeSettings(SearchSettings):
    searcher: Searcher = "ea"
    """ea, cma-es, or bo: qEI, and in a categorical space UCB with an overlap kernel."""
    few_shot_epochs: NonNegativeInt = 5
    """Passes of SGD, on a copy of the model, over the rows of a task that the fit did not see."""
    few_shot_rate: PositiveFloat = 0.01
    """The rate of that SGD."""


class TokenProposeSettings(UnisoProposeSettings):
    decoding: Literal["mean", "sample"] = "mean"
    """A design's rating: the expected first digit of its rank (mean), or one sampled number."""
    temperature: PositiveFloat = 0.7
    """The temperature of sampling."""
    top_k: PositiveInt = 20
    """Sample among this many of the likeliest tokens."""
    top_p: float = Field(0.95, gt=0, le=1)
    """And among the fewest of those that hold this much probability."""


class NumberProposeSettings(UnisoProposeSettings):
    tnp_beta: NonNegativeFloat = 1.8
    """tnp-ucb rates a design by its mean plus this many deviations."""


#: Tables 3 and 4, and Section 4.1.
PAPER_TRAINING = {"epochs": 200, "max_steps": None, "learning_rate": 1e-4}
_PAPER = PAPER_TRAINING | PAPER_SEARCH | {"tokenizer": T5_SMALL, "metadata_encoder": T5_SMALL}
_PAPER |= {"width": 384, "layers": 6, "heads": 8, "head_width": 32, "feed_forward": 512, "dropout": 0.1}
_PAPER |= {"added_weight": 1, "batch_size": 128, "few_shot_rate": 2e-5}
_SMOKE = SMOKE_SEARCH | {"width": 8, "layers": 1, "heads": 2, "head_width": 4, "feed_forward": 8}
_SMOKE |= {"max_steps": 3, "batch_size": 16, "few_shot_epochs": 1}

TOKEN_PRESETS = {
    "paper": _PAPER | {"decoder_layers": 6, "target": "raw", "digits": 6, "decoding": "sample"},
    "smoke": _SMOKE,
}
NUMBER_PRESETS = {
    "paper": _PAPER
    | {"embedder": T5_SMALL, "embedder_max_steps": None, "embedder_learning_rate": 2e-5, "hidden": (2048, 2048)}
    | {"tnp_width": 256, "tnp_layers": 4, "tnp_context": 100},
    "smoke": _SMOKE | {"embedder_max_steps": 2, "hidden": (8,), "tnp_width": 8, "tnp_context": 4},
}
