"""An extra loss for UniSO: each design's embedding should point the way its own metadata's does."""

import torch


def extra_loss(inputs: torch.Tensor, metadata: torch.Tensor) -> torch.Tensor:
    """Both are (batch, 128): the projected embeddings of the designs, and of each one's metadata."""
    return (1 - torch.cosine_similarity(inputs, metadata)).mean()
