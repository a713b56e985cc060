"""What the two UniSO models share: reading tasks, fitting, few-shot tuning, and being saved."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from transformers import AutoConfig

from mbolab.bench import Array, Context, InputError, Problem
from mbolab.methods.blocks.training import Phase, train
from mbolab.methods.uniso.encoder import Encoder, load_tokenizer, pooled, t5_config
from mbolab.methods.uniso.pool import Pool
from mbolab.methods.uniso.record import Header, Subject
from mbolab.methods.uniso.settings import UnisoFitSettings, UnisoProposeSettings
from mbolab.methods.uniso.strings import metadata_of
from mbolab.methods.uniso.tokens import CompactTokenizer, TextTokenizer, Tokenizer, Tokens


class UnisoModel(nn.Module, ABC):
    """An encoder of strings, under a head that a subclass adds. `seen` has the problems that it was trained on."""

    def __init__(self, settings: Any, tokenizer: Tokenizer, encoder: Encoder) -> None:
        super().__init__()
        self.settings, self.tokenizer, self.encoder = settings, tokenizer, encoder
        self.seen: list[Subject] = []
        self.origin: dict[str, Any] = settings.model_dump(mode="json")  #: the settings of the fit that trained it
        self.reused = False  #: whether it came from a file

    @classmethod
    def untrained(cls, settings: Any, rng: np.random.Generator) -> Self:
        """With a T5 encoder from scratch."""
        compact = settings.tokenizer == "compact"
        tokenizer = CompactTokenizer(settings.slots, settings.levels) if compact else load_tokenizer(settings.tokenizer)
        encoder = Encoder(t5_config(settings, tokenizer.size, settings.layers))
        if isinstance(tokenizer, CompactTokenizer):
            encoder.body.embed_tokens.weight.data.copy_(torch.tensor(tokenizer.first_embeddings(encoder.width, rng)))
        return cls(settings, tokenizer, encoder)

    @classmethod
    def fit(cls, problems: Sequence[Problem], settings: UnisoFitSettings, context: Context) -> Self:
        if settings.weights:
            return cls.load(settings)
        model = cls.untrained(settings, context.rng).to(context.device)
        train(context, *model.phases(problems, model.meet(problems, context.device), context))
        return model.cpu().eval().requires_grad_(False)

    def meet(self, problems: Sequence[Problem], device: str) -> Pool:
        """Record `problems` as seen, and pool their rows."""
        self.seen = [self._new_subject(problem) for problem in problems]
        return Pool(problems, [*map(self.subject, problems)], self.tokenizer, device)

    @abstractmethod
    def phases(self, problems: Sequence[Problem], pool: Pool, context: Context) -> list[Phase]:
        """The stages of training."""

    @abstractmethod
    def rater(self, problem: Problem, settings: Any = None) -> Callable[[ArrayLike], Array]:
        """A function that rates designs of `problem`. Without the settings of a search, it draws nothing at random."""

    @abstractmethod
    def main_loss(self, problem: Problem) -> tuple[nn.Module, Callable[[Tensor], Tensor]] | None:
        """What few-shot tuning trains, and its loss on given rows of `problem`. None if there is nothing to tune."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def _new_subject(self, problem: Problem) -> Subject:
        metadata = metadata_of(problem, self.settings.metadata_fields, self.settings.metadata)
        return Subject.of(problem, metadata, self.settings.levels)

    def subject(self, problem: Problem) -> Subject:
        """A task from the fit is read as it was then."""
        return next((each for each in self.seen if each.describes(problem)), None) or self._new_subject(problem)

    def over_tokens(self, problem: Problem, action: Callable[[Tokens], Tensor]) -> Callable[[ArrayLike], Tensor]:
        """`action` as a function of any number of designs."""
        subject = self.subject(problem)

        @torch.no_grad()
        def apply(x: ArrayLike) -> Tensor:
            blocks = self.tokenizer.blocks(subject, problem.space, np.asarray(x, dtype=float))
            return torch.cat([action(tokens) for tokens in blocks])

        return apply

    def pooled(self, tokens: Tokens) -> Tensor:
        return pooled(self.encoder(tokens))

    def embed(self, problem: Problem, x: ArrayLike) -> Array:
        """The encoder's mean output for each design."""
        return self.over_tokens(problem, self.pooled)(x).double().cpu().numpy()

    @torch.no_grad()
    def attention(self, problem: Problem, x: ArrayLike) -> list[tuple[str, float]]:
        """For each token of each design: its kind, and the share of the encoder's attention that it receives."""
        subject = self.subject(problem)
        received: list[tuple[str, float]] = []
        for design in np.asarray(x, dtype=float):
            layers: list[Tensor] = []
            self.encoder(self.tokenizer.encode(subject, problem.space, design[None]), layers)
            shares = torch.stack([layer.mean(dim=(0, 1, 2)) for layer in layers]).mean(dim=0).tolist()
            received += zip(self.tokenizer.kinds(subject, problem.space, design), shares, strict=True)
        return received

    def adapted(self, problem: Problem, settings: UnisoProposeSettings, context: Context) -> Self:
        """This model, or for the rows of a task that it has not seen, a copy that is tuned on them."""
        if not (len(problem.y) and settings.few_shot_epochs) or any(each.describes(problem) for each in self.seen):
            return self
        model = copy.deepcopy(self, {id(self.tokenizer): self.tokenizer})
        if (objective := model.main_loss(problem)) is None:
            return self
        trained, loss_of = objective
        optimizer = torch.optim.SGD(trained.requires_grad_().parameters(), settings.few_shot_rate)
        for epoch in range(1, settings.few_shot_epochs + 1):
            for rows in torch.randperm(len(problem.y)).split(self.settings.batch_size):
                optimizer.zero_grad()
                (loss := loss_of(rows)).backward()
                optimizer.step()
            context.log(epoch, few_shot_loss=loss.item())
        return model.eval().requires_grad_(False)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file that holds all of the model. The setting `weights` reads it."""
        header = Header(
            self.settings.method, self.origin, self.seen, self.tokenizer.state(), self.encoder.config.to_dict()
        )
        arrays, text = header.pack()
        tensors = {f"weights.{name}": value.cpu().contiguous().clone() for name, value in self.state_dict().items()}
        safetensors.torch.save_file(tensors | {name: torch.tensor(each) for name, each in arrays.items()}, path, text)

    @classmethod
    def load(cls, settings: UnisoFitSettings) -> Self:
        """The model in `settings.weights`. It needs no download."""
        header, saved = settings.saved(), settings.in_effect()
        saved = saved.model_copy(update={"metadata": saved.metadata | settings.metadata})
        tokenizer = (
            TextTokenizer(**header.tokenizer) if header.tokenizer else CompactTokenizer(saved.slots, saved.levels)
        )
        model = cls(saved, tokenizer, Encoder(AutoConfig.for_model(**header.encoder)))
        tensors = safetensors.torch.load_file(str(settings.weights))
        try:
            model.load_state_dict(
                {k.removeprefix("weights."): v for k, v in tensors.items() if k.startswith("weights.")}
            )
        except RuntimeError as error:
            raise InputError(f"The weights in {settings.weights} do not fit its own settings.") from error
        model.seen, model.origin, model.reused = list(header.seen), header.settings, True
        return model.eval().requires_grad_(False)
