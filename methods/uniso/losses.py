"""The two regularisers of the embedding space, and their balance against a main loss (Sections 3.3 to 3.5)."""

import runpy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mbolab.methods.uniso.encoder import Encoder, load_config, load_tokenizer, pooled
from mbolab.methods.uniso.record import Subject
from mbolab.methods.uniso.settings import HOOK, UnisoFitSettings
from mbolab.methods.uniso.strings import join, metadata_pieces
from mbolab.methods.uniso.tokens import WORDS, words

DELTA = 1e-10
PROJECTION = 128
_SAME = 1e-5  # differences below this are rounding


def contrastive_loss(inputs: Tensor, metadata: Tensor, temperature: float) -> Tensor:
    """Rows should be as alike in `inputs` as they are in `metadata`. Both are (n, width)."""
    inputs, metadata = functional.normalize(inputs), functional.normalize(metadata)
    alike, same = metadata @ metadata.T, torch.eye(len(inputs), dtype=torch.bool, device=inputs.device)
    spread = alike.max() - alike.min()
    wanted = (alike - alike.min()) / spread.clamp(min=_SAME) * (spread > _SAME)
    chances = (inputs @ inputs.T / temperature).masked_fill(same, -torch.inf).log_softmax(dim=1).masked_fill(same, 0)
    return -(wanted * chances).sum() / (2 * len(inputs) * (len(inputs) - 1))


def lipschitz_loss(embeddings: Tensor, y: Tensor, counts: Sequence[int]) -> Tensor:
    """The excess of |Δy| / ‖Δz‖ over its median, for the pairs within each task, weighted against the task's size.

    The rows come task by task, `counts` of each. The sum is divided by the pairs in the batch.
    """
    total = embeddings.sum() * 0
    for z, scores in zip(embeddings.split(list(counts)), y.split(list(counts)), strict=True):
        if len(z) > 1:
            distances = functional.pdist(z)
            # No encoder can part two scores of one design.
            slopes = functional.pdist(scores[:, None]) / distances.clamp(min=_SAME) * (distances > _SAME)
            total = total + len(y) / len(z) * (slopes - slopes.median()).relu().sum()
    return total / (len(y) * (len(y) - 1) / 2)


def combine(losses: Sequence[Tensor], balance: bool, weight: float = 1) -> Tensor:
    """The first loss's value, with the gradients of all. With `balance`, each of the others is scaled to its size."""
    main, *others = losses
    total = main
    for other in others:
        size = other.detach()
        scale = (size != 0) * main.detach().abs() / (size.abs() + DELTA) if balance else 1
        total = total + weight * scale * (other - size)
    return total


class Regularisers(nn.Module):
    """The losses on pooled embeddings that the settings turn on, with the projection heads that they train."""

    def __init__(self, settings: UnisoFitSettings, width: int, subjects: Sequence[Subject]) -> None:
        super().__init__()
        texts = [join(metadata_pieces(subject.metadata)) for subject in subjects]
        self.settings = settings
        self.contrastive = settings.contrastive and len(set(texts)) > 1  # else the loss is 0 whatever the weights
        self.extra = runpy.run_path(str(settings.extra_loss))[HOOK] if settings.extra_loss else None
        self.active = bool(self.contrastive or settings.lipschitz or self.extra)
        self.latest: dict[str, Tensor] = {}  #: the value of each, for the log
        if self.contrastive or self.extra:
            self.metadata = nn.Buffer(_embed_metadata(texts, settings))
            self.input_head, self.metadata_head = _projection(width), _projection(self.metadata.shape[1])

    def forward(self, embeddings: Tensor, y: Tensor, counts: Sequence[int], *main: Tensor) -> Tensor:
        """The loss to train on. Without a `main` loss, the first of the others takes its place."""
        losses, embeddings = {}, embeddings.float()
        with torch.autocast(embeddings.device.type, enabled=False):
            if self.contrastive or self.extra:
                tasks = torch.as_tensor(np.repeat(np.arange(len(counts)), counts), device=embeddings.device)
                inputs, metadata = self.input_head(embeddings), self.metadata_head(self.metadata)[tasks]
            if self.contrastive:
                losses["contrastive_loss"] = contrastive_loss(inputs, metadata, self.settings.contrastive_temperature)
            if self.settings.lipschitz:
                losses["lipschitz_loss"] = lipschitz_loss(embeddings, y, counts)
            if self.extra:
                losses[HOOK] = extra = self.extra(inputs, metadata)
                if not isinstance(extra, Tensor) or extra.ndim:
                    raise TypeError(f"{HOOK} in {self.settings.extra_loss} must return a tensor of one number")
        self.latest.update((name, loss.detach()) for name, loss in losses.items())
        return combine([*main, *losses.values()], self.settings.balance, self.settings.added_weight)


def _projection(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, PROJECTION))


@torch.no_grad()
def _embed_metadata(texts: Sequence[str], settings: UnisoFitSettings) -> Tensor:
    if (source := settings.metadata_encoder) == "words":
        counts = np.array([np.bincount(words(text), minlength=WORDS) for text in texts])
        return torch.tensor(counts[:, counts.any(axis=0) | (np.arange(WORDS) == 0)], dtype=torch.float32)
    config = load_config(source)
    tokens = load_tokenizer(source, config).encode_texts([text or "none" for text in texts], "the metadata")
    return pooled(Encoder(config, source).eval()(tokens))
