"""Train the speech detector's network on top of frozen Silero, and write its weights.

Usage: python train.py DATA_DIRECTORY OUTPUT.npz
Batches and the state after each epoch are kept in DATA_DIRECTORY, from which a stopped run resumes.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from scenes import SCENE_FRAME_COUNT, SceneGenerator
from torch import nn
from torch.nn import functional

from scb_dask.audio.hearing import normalise_level
from scb_dask.audio.silero import run_silero
from scb_dask.audio.speech_network import DILATIONS, compute_inputs

CHANNEL_COUNT = 64
# Scenes are cut into examples of so many frames, from a word to 37 s. The longest joins three scenes.
EXAMPLE_FRAME_COUNTS = (12, 24, 48, 96, 96, 192, 384, 1152)
SHARD_COUNT, SCENES_PER_SHARD = 48, 288
FRAMES_PER_BATCH, BATCHES_PER_STEP = 1152, 3
EPOCH_COUNT = 5


def write_shard(path: Path, generator: SceneGenerator, frame_count: int) -> None:
    """Write the network's inputs, of shape (examples, frame_count, features), and the labels of the frames."""
    signals, labels = map(np.array, zip(*(generator.draw_scene() for _ in range(SCENES_PER_SHARD)), strict=True))
    labels, inputs = labels.reshape(-1, frame_count), []
    for signal in signals.reshape(len(labels), -1):
        frames = normalise_level(signal)[0]
        inputs.append(compute_inputs(frames, run_silero(frames)).astype(np.float16))
    np.savez(unfinished_path := path.with_name("unfinished.npz"), inputs=inputs, labels=labels)
    unfinished_path.rename(path)


def load_shards(data_directory: Path) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Return each shard's inputs and labels, after writing the shards that are missing."""
    generator, shards = SceneGenerator(data_directory, seed=0), []
    for index in range(SHARD_COUNT):
        if not (path := data_directory / f"shard-{index}.npz").exists():
            generator.rng = np.random.default_rng(index)
            write_shard(path, generator, EXAMPLE_FRAME_COUNTS[index % len(EXAMPLE_FRAME_COUNTS)])
            print(f"Wrote {path.name}", flush=True)
        with np.load(path) as arrays:
            shards.append((torch.from_numpy(arrays["inputs"]), torch.from_numpy(arrays["labels"])))
    return shards


class SpeechNetwork(nn.Module):
    """`scb_dask.audio.speech_network` computes the same from the exported arrays."""

    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.input = nn.Linear(input_size, 2 * CHANNEL_COUNT)
        self.projection = nn.Linear(2 * CHANNEL_COUNT, CHANNEL_COUNT)
        self.blocks = nn.ModuleList(nn.Linear(3 * CHANNEL_COUNT, CHANNEL_COUNT) for _ in DILATIONS)
        self.output = nn.Linear(CHANNEL_COUNT, 1)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return logits of shape (examples, frames)."""
        values, frame_count = self.projection(self.input(inputs).relu()), inputs.shape[1]
        for block, dilation in zip(self.blocks, DILATIONS, strict=True):
            padded = functional.pad(values, (0, 0, dilation, dilation))
            values = values + block(torch.cat([padded[:, :frame_count], values, padded[:, -frame_count:]], 2)).relu()
        return self.output(values)[..., 0]


def main() -> None:
    data_directory, output_path = map(Path, sys.argv[1:])
    shards = load_shards(data_directory)
    torch.manual_seed(0)
    network = SpeechNetwork(shards[0][0].shape[2])
    steps_per_epoch = SHARD_COUNT * SCENES_PER_SHARD * SCENE_FRAME_COUNT // FRAMES_PER_BATCH // BATCHES_PER_STEP
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, EPOCH_COUNT * steps_per_epoch, pct_start=0.05)
    components, checkpoint_path = (network, optimiser, schedule), data_directory / "checkpoint.pt"
    if checkpoint_path.exists():
        for component, state in zip(components, torch.load(checkpoint_path), strict=True):
            component.load_state_dict(state)
    for epoch in range(schedule.last_epoch // steps_per_epoch, EPOCH_COUNT):
        rng, total_loss = np.random.default_rng(epoch), 0.0
        batches = [
            (inputs, labels, rows)
            for inputs, labels in shards
            for rows in rng.permutation(len(labels)).reshape(-1, FRAMES_PER_BATCH // labels.shape[1])
        ]
        for batch_indexes in rng.permutation(len(batches)).reshape(steps_per_epoch, BATCHES_PER_STEP):
            optimiser.zero_grad()
            for inputs, labels, rows in (batches[index] for index in batch_indexes):
                targets, is_labelled = (labels[rows] == 1).float(), (labels[rows] >= 0).float()
                loss = functional.binary_cross_entropy_with_logits(network(inputs[rows].float()), targets, is_labelled)
                loss.backward()
                total_loss += loss.item()
            nn.utils.clip_grad_norm_(network.parameters(), 2)
            optimiser.step()
            schedule.step()
        torch.save([component.state_dict() for component in components], checkpoint_path)
        np.savez_compressed(
            output_path, **{name: tensor.half().numpy().T for name, tensor in network.state_dict().items()}
        )
        print(f"Epoch {epoch + 1}: loss {total_loss / len(batches):.4f}", flush=True)


if __name__ == "__main__":
    main()
