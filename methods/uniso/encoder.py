"""The encoder: a T5 from scratch, or a language model from a hub or a folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel, AutoTokenizer, T5Config, T5EncoderModel

from mbolab.bench import InputError
from mbolab.methods.uniso.settings import UnisoFitSettings
from mbolab.methods.uniso.t5 import Pass
from mbolab.methods.uniso.tokens import Rows, TextTokenizer, Tokens

_LOADING = {"dtype": torch.float32, "trust_remote_code": False}
_POSITIONS_AT_ONCE = {"cpu": 2048, "cuda": 65_536}


@dataclass(frozen=True)
class Encoded:
    """The encoder's output for some rows of a batch, which are about equally long."""

    rows: Rows
    states: Tensor
    mask: Tensor | None  #: of the real positions; None if there is no padding

    def mean(self) -> Tensor:
        if self.mask is None:
            return self.states.mean(dim=1)
        return (self.states * self.mask[..., None]).sum(dim=1) / self.mask.sum(dim=1, keepdim=True)


def in_order(groups: Sequence[Encoded], values: Sequence[Tensor]) -> Tensor:
    """One tensor in the batch's own order, from a tensor for each group."""
    order = np.argsort(np.concatenate([group.rows for group in groups]))
    return torch.cat(list(values))[torch.as_tensor(order, device=values[0].device)]


def pooled(groups: Sequence[Encoded]) -> Tensor:
    return in_order(groups, [group.mean() for group in groups])


class Encoder(nn.Module):
    """The encoder of a `transformers` model, or all of a model that has no other part.

    It is built from `config`, with the weights of `source` if that is given.
    """

    def __init__(self, config: Any, source: str | Path | None = None) -> None:
        super().__init__()
        self.config, self.is_t5 = config, config.model_type == "t5"
        if source is None:
            model = T5EncoderModel(config) if self.is_t5 else AutoModel.from_config(config, **_LOADING)
        else:
            with _loading(source):
                model = (T5EncoderModel if self.is_t5 else AutoModel).from_pretrained(source, **_LOADING)
        self.body = model.get_encoder() if self.is_t5 or config.is_encoder_decoder else model
        self.body.config.use_cache = False
        self.width: int = config.hidden_size

    def forward(self, tokens: Tokens, attentions: list[Tensor] | None = None) -> list[Encoded]:
        """With `attentions`, each group's and layer's attention weights are added to that list."""
        device = next(self.parameters()).device
        groups = list(tokens.groups(_POSITIONS_AT_ONCE[device.type]))
        parts = [tokens.take(rows) for rows in groups]
        encoded = []
        for rows, part, inputs in zip(groups, parts, self._inputs(parts, device), strict=True):
            real = np.arange(part.ids.shape[1]) < part.lengths[:, None]
            mask = None if real.all() else torch.as_tensor(real, device=device)
            if self.is_t5:
                states = Pass(self.body, mask, attentions=attentions)(inputs)
            else:
                if attentions is not None:
                    self.body.set_attn_implementation("eager")  # the others keep their weights to themselves
                output = self.body(input_ids=inputs, attention_mask=mask, output_attentions=attentions is not None)
                states = output.last_hidden_state
                if attentions is not None:
                    attentions += output.attentions
            encoded.append(Encoded(rows, states, mask))
        return encoded

    def _inputs(self, parts: Sequence[Tokens], device: torch.device) -> list[Tensor]:
        """Ids, or for a T5 their embeddings: from one look-up, since each has a gradient as large as the table."""
        if not self.is_t5:
            return [torch.as_tensor(part.ids[..., 0], device=device).long() for part in parts]
        used = [part.weights != 0 for part in parts]
        ids = np.concatenate([part.ids[each] for part, each in zip(parts, used, strict=True)])
        weights = np.concatenate([part.weights[each] for part, each in zip(parts, used, strict=True)])
        sizes = np.concatenate([each.sum(axis=2).ravel() for each in used])
        flat = functional.embedding_bag(
            torch.as_tensor(ids, device=device).long(),
            self.body.embed_tokens.weight,
            torch.as_tensor(sizes.cumsum() - sizes, device=device),
            mode="sum",
            per_sample_weights=torch.as_tensor(weights, device=device).float(),
        )
        shapes = [part.ids.shape[:2] for part in parts]
        pieces = flat.split([n * positions for n, positions in shapes])
        return [piece.unflatten(0, shape) for piece, shape in zip(pieces, shapes, strict=True)]


def t5_config(settings: UnisoFitSettings, vocabulary: int, layers: int, **options: Any) -> Any:
    return T5Config(
        vocab_size=vocabulary,
        d_model=settings.width,
        d_kv=settings.head_width,
        d_ff=settings.feed_forward,
        num_layers=layers,
        num_heads=settings.heads,
        dropout_rate=settings.dropout,
        **options,
    )


def load_config(source: str | Path) -> Any:
    with _loading(source):
        return AutoConfig.from_pretrained(source, trust_remote_code=False)


def load_tokenizer(source: str | Path, config: Any = None) -> TextTokenizer:
    """The tokenizer of `source`, for a model of `config`."""
    with _loading(source):
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"The tokenizer of {source} is not built on the `tokenizers` library.")
    limit = getattr(config, "max_position_embeddings", None)  # T5's positions are relative, and have no end
    return TextTokenizer(tokenizer.backend_tokenizer.to_str(), limit and min(limit, tokenizer.model_max_length))


@contextmanager
def _loading(source: str | Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the language model {source}: {str(error).splitlines()[0]}") from error
