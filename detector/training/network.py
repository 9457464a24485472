"""A BERT that tags tokens, laid out as a list of blocks so that each can be made narrower."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import LayerNorm, Linear, Module, ModuleList, Parameter
from torch.nn.functional import gelu, linear
from transformers import BertModel

from detector.calibration import Head
from detector.training.precision import fastest_precision


class Block(Module):
    """Attention if it has a head size, else feed-forward. Either reads the states, and adds to them."""

    def __init__(self, reading: list[Linear], writing: Linear, norm: LayerNorm, head_size: int = 0) -> None:
        super().__init__()
        # In these three, the axis before the states' is that of the block's width, which pruning cuts.
        self.reading = Parameter(torch.stack([part.weight for part in reading]))
        self.reading_bias = Parameter(torch.stack([part.bias for part in reading])[..., None])
        self.writing = Parameter(writing.weight.T.contiguous())
        self.writing_bias = writing.bias
        self.norm = norm
        self.head_size = head_size
        self.samples: list[Tensor] | None = None
        """While it is a list, the activity at some of the tokens is added to it."""

    @property
    def width(self) -> int:
        return len(self.writing)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        added: Tensor = self.writing_bias
        if self.width:
            inner = linear(states, self.reading.flatten(0, 1), self.reading_bias.flatten())
            activity = self._attend(inner, mask) if self.head_size else gelu(inner)
            if self.samples is not None:
                self.samples.append(activity.detach().flatten(0, 1)[::3].float())
            added = linear(activity, self.writing.T, self.writing_bias)
        normalised: Tensor = self.norm(states + added)
        return normalised

    def _attend(self, inner: Tensor, mask: Tensor) -> Tensor:
        # On a CPU, the fused attention kernel would nearly halve the pace of training.
        query, key, value = torch.unflatten(inner, -1, (3, -1, self.head_size)).permute(2, 0, 3, 1, 4)
        scores = (query * self.head_size**-0.5) @ key.mT + mask.to(inner.dtype)
        attended: Tensor = scores.softmax(-1) @ value
        return attended.transpose(1, 2).flatten(2)


class Network(Module):
    def __init__(self, bert: BertModel) -> None:
        super().__init__()
        self.embeddings = bert.embeddings
        # Words and languages that training lacks stay comparable with those that it has.
        self.embeddings.word_embeddings.requires_grad_(False)
        blocks = []
        layer: Any
        for layer in bert.encoder.layer:
            heads, merge = layer.attention.self, layer.attention.output
            roles = [heads.query, heads.key, heads.value]
            blocks.append(Block(roles, merge.dense, merge.LayerNorm, heads.attention_head_size))
            blocks.append(Block([layer.intermediate.dense], layer.output.dense, layer.output.LayerNorm))
        self.blocks = blocks
        self._registered = ModuleList(blocks)
        self.exit = Linear(bert.config.hidden_size, len(Head))

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The last state of each token, and its logit by head."""
        beyond_end = torch.arange(ids.shape[1], device=ids.device) >= lengths[:, None]
        mask = -1e4 * beyond_end[:, None, None, :]
        with fastest_precision(ids.device):
            states = self.embeddings(ids)
            for block in self.blocks:
                states = block(states, mask)
        return states.float(), self.exit(states.float())
