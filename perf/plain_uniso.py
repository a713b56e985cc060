"""UniSO-T written the plain way on `transformers`, with the padding and the passes of the authors' code."""

import torch
from torch import nn
from transformers import AutoTokenizer, T5Config, T5EncoderModel, T5ForConditionalGeneration

from mbolab.methods.uniso import p10
from mbolab.methods.uniso.losses import contrastive_loss, lipschitz_loss
from mbolab.methods.uniso.settings import T5_SMALL

TRAINING_LENGTH, SEARCH_LENGTH, METADATA_LENGTH, DIGITS = 324, 512, 64, 6


def mean(states, mask):
    return (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


class PlainUniso(nn.Module):
    def __init__(self, source=T5_SMALL):
        super().__init__()
        config = T5Config(d_model=384, d_kv=32, d_ff=512, num_layers=6, decoder_start_token_id=p10.START)
        self.t5, self.tokenizer = T5ForConditionalGeneration(config), AutoTokenizer.from_pretrained(source)
        self.t5.lm_head = nn.Linear(384, len(p10.VOCABULARY), bias=False)
        self.reader = T5EncoderModel.from_pretrained(source).requires_grad_(False)
        self.heads = nn.ModuleList(nn.Sequential(nn.Linear(w, w), nn.ReLU(), nn.Linear(w, 128)) for w in (384, 512))

    def tokens(self, texts, length):
        cut = self.tokenizer(texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        return cut.to(self.t5.device)

    def loss(self, texts, metadata, y):
        """Inputs and targets are padded alike, metadata are embedded anew, and Lipschitz has a batch of its own."""
        inputs, about = self.tokens(texts, TRAINING_LENGTH), self.tokens(metadata, METADATA_LENGTH)
        labels = torch.full_like(inputs.input_ids, -100)
        labels[:, : DIGITS + 2] = torch.tensor(p10.encode(y, DIGITS))
        output = self.t5(**inputs, labels=labels)
        own = self.heads[0](mean(output.encoder_last_hidden_state, inputs.attention_mask))
        theirs = self.heads[1](mean(self.reader(**about).last_hidden_state, about.attention_mask))
        again = mean(self.t5.encoder(**inputs).last_hidden_state, inputs.attention_mask).float()
        added = contrastive_loss(own, theirs, 0.07), lipschitz_loss(again, again.new_tensor(y), [len(y)])
        return output.loss + sum(each * (output.loss / (each + 1e-10)).detach() for each in added)

    @torch.no_grad()
    def predict(self, texts):
        length = {"min_new_tokens": DIGITS + 2, "max_new_tokens": DIGITS + 2}
        sampling = {"do_sample": True, "temperature": 0.7, "top_k": 20, "top_p": 0.95}
        return self.t5.generate(**self.tokens(texts, SEARCH_LENGTH), **length, **sampling)
