"""Whisper's first layers with a linear head, in PyTorch. scb_dask/features/encoders computes the same without it."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

HEAD_WIDTH = 64


class Layer(nn.Module):
    """Its parameters have the names that transformers gives them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        names = "q_proj", "k_proj", "v_proj", "out_proj"
        self.self_attn = nn.ModuleDict({name: nn.Linear(width, width, bias=name != "k_proj") for name in names})
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        normalised = self.self_attn_layer_norm(hidden)
        by_head = [
            self.self_attn[name](normalised).unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2)
            for name in ("q_proj", "k_proj", "v_proj")
        ]
        attended = functional.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
        hidden = hidden + self.self_attn["out_proj"](attended)
        return hidden + self.fc2(functional.gelu(self.fc1(self.final_layer_norm(hidden))))


class Network(nn.Module):
    def __init__(self, whisper: Mapping[str, np.ndarray], layers: int, full_rate_layers: int, classes: int) -> None:
        """The layers after the first `full_rate_layers` see pairs of frames as one, which halves their work."""
        super().__init__()
        width, bands, taps = whisper["conv1.weight"].shape
        self.width, self.full_rate_layers = width, full_rate_layers
        self.conv1 = nn.Conv1d(bands, width, taps, padding=1)
        self.conv2 = nn.Conv1d(width, width, taps, stride=2, padding=1)
        self.embed_positions = nn.Embedding(*whisper["embed_positions.weight"].shape).requires_grad_(False)
        self.layers = nn.ModuleList(Layer(width) for _ in range(layers))
        self.load_state_dict({name: torch.as_tensor(whisper[name]) for name in self.state_dict()})
        self.head = nn.Linear(2 * width, classes)
        nn.init.zeros_(self.head.weight)
        # Standardising what the head reads lets it learn in a few steps.
        self.mean, self.scale = nn.Buffer(torch.zeros(2 * width)), nn.Buffer(torch.ones(2 * width))

    def forward(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the pooled features that they come from."""
        with torch.autocast(levels.device.type, torch.bfloat16, enabled=levels.is_cuda):
            hidden = functional.gelu(self.conv2(functional.gelu(self.conv1(levels)))).transpose(1, 2)
            hidden = hidden + self.embed_positions.weight[: hidden.shape[1]]
            for index, layer in enumerate(self.layers):
                hidden = layer(halved(hidden) if index == self.full_rate_layers else hidden)
        frames = functional.layer_norm(hidden.float(), [self.width])
        deviation = (frames.var(dim=1, correction=0) + 1e-8).sqrt()
        pooled = torch.cat([frames.mean(dim=1), deviation], dim=1)
        return self.head(functional.dropout((pooled - self.mean) / self.scale, 0.1, self.training)), pooled


def halved(frames: Tensor) -> Tensor:
    return functional.avg_pool1d(frames.transpose(1, 2), 2, ceil_mode=True).transpose(1, 2)
