"""The paper's network, layer for layer, with its training loop and inference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, max_pool2d

from cnvscale.arrays import Floats, Mask
from cnvscale.methods.bistream.augmentation import Augmentation
from cnvscale.methods.bistream.maps import MapLayout
from cnvscale.methods.cuda import use_reproducible_kernels
from cnvscale.methods.workers import Weights, WorkerGroup

BOTH_STREAMS = (0, 1)
_FILTER_COUNT, _HIDDEN_SIZE = 16, 512
_LEARNING_RATE, _LEARNING_RATE_DECAY, _MOMENTUM, _BATCH_SIZE = 0.01, 1e-6, 0.9, 16
_CHECKPOINT_INTERVAL = 3
_MAX_GRADIENT_NORM = 1.0
"""Unclipped, a batch with a misclassified example of large z-scores shifts the decision boundary and kills ReLUs."""
_MIN_AUGMENTED_BATCH_COUNT = 24
"""Augmented examples never repeat, so an epoch of a small training set is extended to this many batches."""


def _apply_dropout(values: Tensor, generator: torch.Generator | None) -> Tensor:
    """Apply dropout at a rate of 0.25. Each fit has a generator, because threads would share torch's global one."""
    if generator is None:
        return values
    words = torch.empty(-(-values.numel() // 8), dtype=torch.int64, device=values.device).random_(generator=generator)
    is_kept = (words.view(torch.uint8)[: values.numel()] & 3).as_strided(values.shape, values.stride()) > 0
    return values * (is_kept / 0.75)


class Network(nn.Module):
    """The bi-stream CNN, or a single-stream CNN if `streams` has one channel index.

    It has no storage until `initialize_weights`. The layers' attribute names are the tensor names in saved models.
    """

    def __init__(self, layout: MapLayout, streams: Sequence[int] = BOTH_STREAMS) -> None:
        super().__init__()
        self.layout, self.streams = layout, streams
        height, width = (((side - 2) // 2 - 6) // 2 for side in layout.shape)
        self.first, self.second, self.third = (
            nn.ModuleList(nn.Conv2d(channel_count, _FILTER_COUNT, 3, device="meta") for _ in streams)
            for channel_count in (1, _FILTER_COUNT, _FILTER_COUNT)
        )
        self.merged = nn.Conv2d(_FILTER_COUNT * len(streams), _FILTER_COUNT, 3, device="meta")
        self.hidden = nn.Linear(_FILTER_COUNT * height * width, _HIDDEN_SIZE, device="meta")
        self.output = nn.Linear(_HIDDEN_SIZE, 2, device="meta")

    def initialize_weights(self, weights_or_seed: Weights | int, device: torch.device | str = "cpu") -> Network:
        """Load a state dict, or draw Keras's default (Glorot uniform) weights from a seed. Return the network."""
        self.to_empty(device="cpu")
        if isinstance(weights_or_seed, int):
            generator = torch.Generator().manual_seed(weights_or_seed)
            for tensor in self.parameters():
                nn.init.xavier_uniform_(tensor, generator=generator) if tensor.dim() > 1 else nn.init.zeros_(tensor)
        else:
            self.load_state_dict(weights_or_seed)
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, maps: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Return logits of shape (samples, 2). Dropout applies only if `generator` is given."""
        branches = []
        for stream, first, second, third in zip(self.streams, self.first, self.second, self.third, strict=True):
            image = first(maps[:, stream : stream + 1]).contiguous(memory_format=torch.channels_last)
            image = _apply_dropout(max_pool2d(image, 2).relu(), generator)  # ReLU commutes with pooling, so it is last.
            image = _apply_dropout(second(image).relu(), generator)
            branches.append(_apply_dropout(third(image).relu(), generator))
        image = _apply_dropout(max_pool2d(self.merged(torch.cat(branches, dim=1)), 2).relu(), generator)
        return self.output(self.hidden(image.flatten(1)).relu())

    def build_maps(self, values: Floats) -> Tensor:
        """Scatter `values` of shape (samples, 2, probes) into zero-filled maps of shape (samples, 2, height, width).

        The maps are built on the network's device, because they can be far larger than `values`.
        """
        layout, device = self.layout, self.output.weight.device
        row, column = torch.tensor(np.stack([layout.row, layout.column]), dtype=torch.int64, device=device)
        maps = torch.zeros(len(values), 2, *layout.shape, device=device)
        maps[:, :, row, column] = torch.tensor(values, dtype=torch.float32, device=device)
        return maps

    def _iterate_batches(self, values: Floats) -> Iterator[Tensor]:
        return map(self.build_maps, np.array_split(values, max(1, len(values) // _BATCH_SIZE)))

    @torch.no_grad()
    def predict_probabilities(self, values: Floats) -> Floats:
        """Return each sample's probability of being a case."""
        with use_reproducible_kernels(self.output.weight.device):
            logits = torch.cat([self(maps) for maps in self._iterate_batches(values)])
        return logits.double().softmax(dim=1)[:, 1].cpu().numpy()

    def compute_saliency(self, values: Floats) -> Floats:
        """Return the absolute gradient of the log odds, averaged over samples, as (2, probes). CPU only."""
        total = torch.zeros(2, *self.layout.shape)
        for maps in self._iterate_batches(values):
            total += torch.autograd.grad(self(maps.requires_grad_()).diff(dim=1).sum(), maps)[0].abs().sum(dim=0)
        return total.numpy()[:, self.layout.row, self.layout.column] / len(values)

    @torch.no_grad()
    def compute_feature_maps(self, values: Floats, stream: int) -> Floats:
        """Return the first layer's output as (filters, height, width), averaged to expose no single array. CPU only."""
        images = (maps[:, stream : stream + 1] for maps in self._iterate_batches(values))
        outputs = (self.first[stream](image).relu().sum(dim=0) for image in images)
        return reduce(torch.add, outputs).numpy() / len(values)


@dataclass(frozen=True)
class TrainingJob:
    """The inputs of `train_network`."""

    values: Floats
    """The samples' inputs, with shape (samples, 2, probes)."""
    is_case: Mask
    layout: MapLayout
    streams: tuple[int, ...]
    epochs: int
    seed: int
    augmentation: Augmentation | None = None
    """If given, it draws the examples in place of `values`, gradients are clipped, and the learning rate falls to 0."""

    @property
    def has_dropout(self) -> bool:
        """Augmented examples never repeat, so dropout would only add gradient noise and shift the decision boundary."""
        return self.augmentation is None

    @property
    def batch_count(self) -> int:
        """The number of steps in an epoch."""
        return max(-(-len(self.values) // _BATCH_SIZE), _MIN_AUGMENTED_BATCH_COUNT if self.augmentation else 0)

    def iterate_batches(self, rng: np.random.Generator) -> Iterator[tuple[Floats, Mask]]:
        """Yield one epoch's inputs and labels. They depend only on `rng`, so all workers get the same."""
        if self.augmentation is None:
            for batch in np.array_split(rng.permutation(len(self.values)), self.batch_count):
                yield self.values[batch], self.is_case[batch]
        else:
            for _ in range(self.batch_count):
                yield self.augmentation.draw_examples(_BATCH_SIZE, self.streams, rng)

    def get_learning_rate(self, step: int) -> float:
        """Return the rate at `step`. At a constant rate, the last few batches would decide the limit of detection."""
        if self.augmentation is None:
            return _LEARNING_RATE / (1 + _LEARNING_RATE_DECAY * step)
        return _LEARNING_RATE * min(1, 2 * (1 - step / (self.epochs * self.batch_count)))


def train_network(job: TrainingJob, workers: WorkerGroup) -> Weights:
    """Run minibatch SGD with Nesterov momentum, resuming from any checkpoint. Return weights on the CPU."""
    with use_reproducible_kernels(workers.device):
        return _run_epochs(job, workers)


def _run_epochs(job: TrainingJob, workers: WorkerGroup) -> Weights:
    device, checkpoint = workers.device, workers.load_checkpoint()
    weights_or_seed = checkpoint["network"] if checkpoint else job.seed
    network = Network(job.layout, job.streams).initialize_weights(weights_or_seed, device)
    optimizer = torch.optim.SGD(network.parameters(), _LEARNING_RATE, _MOMENTUM, nesterov=True, foreach=True)
    if checkpoint:
        optimizer.load_state_dict(checkpoint["optimizer"])
    shard = slice(workers.rank, None, workers.world_size)
    for epoch in range(checkpoint["epoch"] if checkpoint else 0, job.epochs):
        rng = np.random.default_rng([job.seed, epoch])
        generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)) + workers.rank)
        for step, (values, is_case) in enumerate(job.iterate_batches(rng), epoch * job.batch_count):
            maps, labels = network.build_maps(values[shard]), torch.tensor(is_case[shard], device=device)
            optimizer.zero_grad()
            logits = network(maps, generator if job.has_dropout else None)
            (cross_entropy(logits, labels.long(), reduction="sum") / len(values)).backward()  # type: ignore[no-untyped-call]
            workers.all_reduce([parameter.grad for parameter in network.parameters() if parameter.grad is not None])
            if job.augmentation:
                nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
            optimizer.param_groups[0]["lr"] = job.get_learning_rate(step)
            optimizer.step()
        if (epoch + 1) % _CHECKPOINT_INTERVAL == 0 and epoch + 1 < job.epochs:
            state = {"epoch": epoch + 1, "network": network.state_dict(), "optimizer": optimizer.state_dict()}
            workers.save_checkpoint(state)
    return {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
