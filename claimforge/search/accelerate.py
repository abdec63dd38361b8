"""Shortcuts for proposals. Each is tried on real rows first, and dropped if the model cannot take it."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from claimforge.adapters.served import ModelError, ServedModel, attempt
from claimforge.devices import memory_of
from claimforge.search.convolutions import QuickConvolutions
from claimforge.search.gradient_sources import GradientSource, Objective, Tracer
from claimforge.threat.goal import Goal
from claimforge.threat.space import Space

CPU_WORKING_SET = 48 << 20
GPU_MEMORY_SHARE = 0.2
# Larger cohorts would leave too few to share among several GPUs.
LARGEST_COHORT = 2048
# Capturing costs about as much as this many steps.
CAPTURE_AFTER = 20
# On a CPU, the casts of a smaller model cost what its quicker products save.
FEWEST_WEIGHTS_FOR_BFLOAT16 = 1_000_000


def choose_batch_size(served: ServedModel, points: Tensor) -> int:
    """From the memory that a trial pass holds, not from its speed: timings vary, and batch size moves logits."""
    held = [0, 0]
    for i, rows in enumerate((2, 4)):

        def measure(tensor: Tensor, i: int = i) -> Tensor:
            held[i] += tensor.numel() * tensor.element_size()
            return tensor.detach()

        if served.pipeline.module is not None and served.pipeline.traceable:
            with (
                attempt("a trial pass"),
                torch.enable_grad(),
                torch.autograd.graph.saved_tensors_hooks(measure, _same),
            ):
                served.trace(points[:1].repeat(rows, 1).requires_grad_())
    # The search itself keeps about a dozen copies of each row.
    per_row = max(held[1] - held[0], 0) // 2 + 12 * points[0].numel() * points.element_size()
    if memory := memory_of(points.device):
        room, most = GPU_MEMORY_SHARE * memory, 4096
    else:
        room, most = CPU_WORKING_SET, 1024 if served.pipeline.traceable else 8192
    return min(max(8, _power_of_two(room / per_row)), most)


def choose_cohort_size(space: Space, classes: int, on_cpu: int) -> int:
    """On an accelerator, as many rows as its memory holds: the later rounds fill a batch from few of them."""
    if not (memory := memory_of(space.device)):
        return on_cpu
    # A row has its input, its counterexample, and for each class a perturbation, its best and a momentum.
    per_row = (4 + 4 * classes) * space.size * space.dtype.itemsize
    return min(max(8, _power_of_two(GPU_MEMORY_SHARE * memory / per_row)), LARGEST_COHORT)


def _power_of_two(most: float) -> int:
    return 1 << int(max(most, 1)).bit_length() - 1


class Batched(GradientSource):
    """Takes any number of rows. Running out of memory halves the batch."""

    def __init__(self, inner: GradientSource, served: ServedModel) -> None:
        self.inner, self.served, self.cost, self.noisy = inner, served, inner.cost, inner.noisy

    def scores(self, points: Tensor) -> Tensor:
        return self._joined(len(points), lambda part: (self.inner.scores(points[part]),))[0]

    def __call__(self, points: Tensor, objective: Objective, eps: Tensor) -> tuple[Tensor, Tensor]:
        value, direction = self._joined(
            len(points), lambda part: self.inner(points[part], objective[part], eps[part])
        )
        return value, direction

    def _joined(self, rows: int, work: Callable[[slice], tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
        parts = self.served.within_memory(
            lambda size: [work(slice(start, start + size)) for start in range(0, rows, size)],
            _padded(rows) if isinstance(self.inner, Captured) else rows,
        )
        return parts[0] if len(parts) == 1 else tuple(map(torch.cat, zip(*parts, strict=True)))


def _same(tensor: Tensor) -> Tensor:
    return tensor


def exact_gradient(served: ServedModel, points: Tensor, objective: Objective) -> GradientSource:
    """Plain backpropagation, with each shortcut for images that gives the same answers."""
    best = GradientSource(served.trace)
    if len(served.shape) != 3 or served.pipeline.module is None or served.traits.randomized:
        return _ready(best, served, points)

    def answers(tracer: Tracer) -> tuple[Tensor, Tensor]:
        return Batched(GradientSource(tracer), served)(points, objective, points)

    with attempt("channels-last inputs"):
        value = objective.value(Batched(best, served).scores(points))
        found, direction = answers(tracer := partial(served.trace, channels_last=True))
        if torch.allclose(found, value, rtol=1e-3, atol=1e-4):
            best = GradientSource(tracer)
            if points.is_cpu:
                found = answers(quick := QuickConvolutions(tracer, fewest_rows=0))[1]
                if quick.replaced and (found - direction).norm() <= 1e-3 * direction.norm():
                    best = GradientSource(QuickConvolutions(tracer))
    return _ready(best, served, points)


def _ready(gradient: GradientSource, served: ServedModel, points: Tensor) -> GradientSource:
    """Padding would count against a cap on queries, and a graph would repeat a random model's draws."""
    plain = points.is_cpu or served.traits.randomized or served.max_queries or served.pipeline.network
    return Batched(gradient if plain else Captured(gradient, served), served)


def _padded(rows: int) -> int:
    """The next of a few sizes, so that one graph serves many batches."""
    grain = max(32, 1 << max(rows.bit_length() - 3, 0))
    return -(-rows // grain) * grain


def gains_by_bfloat16(served: ServedModel, device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    large = sum(weight.numel() for weight in served.pipeline.weights()) >= FEWEST_WEIGHTS_FOR_BFLOAT16
    return device.type == "cpu" and large and torch.cpu._is_avx512_bf16_supported()


def bfloat16_gradient(
    exact: GradientSource, served: ServedModel, points: Tensor, objective: Objective
) -> GradientSource | None:
    """The same gradient in bfloat16, if its directions still agree."""

    def tracer(batch: Tensor) -> Tensor:
        with torch.autocast(batch.device.type, torch.bfloat16, cache_enabled=False):
            return served.trace(batch, channels_last=len(served.shape) == 3)

    bf16_gradient = _ready(GradientSource(tracer), served, points)
    with attempt("bfloat16"):
        agreement = torch.cosine_similarity(
            bf16_gradient(points, objective, points)[1], exact(points, objective, points)[1]
        )
        if agreement.quantile(0.1) > 0.95:
            return bf16_gradient
    return None


class Captured(GradientSource):
    """Replays the forward and backward pass as a CUDA graph, once a batch shape has come up often enough."""

    def __init__(self, inner: GradientSource, served: ServedModel) -> None:
        super().__init__(inner.tracer)
        self.inner, self.served = inner, served
        self.uses: Counter[tuple[int, Goal]] = Counter()
        self.graphs: dict[tuple[int, Goal], _Graph] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"uses": Counter(), "graphs": {}}

    def __call__(self, points: Tensor, objective: Objective, eps: Tensor) -> tuple[Tensor, Tensor]:
        # Batches are padded with or without a graph, so results do not depend on when the capture happens.
        rows = len(points)
        size = max(rows, min(_padded(rows), self.served.batch_size))
        index = torch.arange(size, device=points.device) % rows
        points, objective, key = points[index], objective[index], (len(index), objective.goal)
        counted = self.served.forward_passes, self.served.gradient_passes
        self.uses[key] += 1
        if self.uses[key] == CAPTURE_AFTER and can_capture(points.device):
            with attempt("a CUDA graph", (ModelError, RuntimeError, ValueError, AssertionError)):
                pool = next((graph.graph.pool() for graph in self.graphs.values()), None)
                self.graphs[key] = _Graph(self.inner, points, objective, pool)
        graph = self.graphs.get(key)
        value, direction = graph.replay(points, objective) if graph else self.inner(points, objective, eps)
        self.served.forward_passes, self.served.gradient_passes = (count + rows for count in counted)
        return value[:rows].clone(), direction[:rows].clone()


def can_capture(device: torch.device) -> bool:
    return device.type == "cuda"


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Graphs share their memory only if they are captured on one stream."""
    return torch.cuda.Stream(device)


class _Graph:
    def __init__(self, gradient: GradientSource, points: Tensor, objective: Objective, pool: Any) -> None:
        self.points, self.objective = (
            points.clone(),
            Objective(objective.goal, objective.anchor.clone(), objective.rival.clone()),
        )
        with torch.cuda.device(points.device):
            self._warm_up(gradient)
            self.graph = torch.cuda.CUDAGraph()
            # When a capture fails, torch leaves its stream current. The outer block puts ours back. Its default
            # stream for captures belongs to whichever device came first, and other threads may use the GPU meanwhile.
            capture = torch.cuda.graph(self.graph, pool, _side_stream(points.device), "thread_local")
            with torch.cuda.stream(torch.cuda.current_stream()), capture:
                self.outputs = gradient(self.points, self.objective, self.points)
        other = points.roll(1, 0)
        for replayed, eager in zip(
            self.replay(other, objective), gradient(other, objective, other), strict=True
        ):
            torch.testing.assert_close(replayed, eager)

    def _warm_up(self, gradient: GradientSource) -> None:
        """On a side stream, as capture requires. A model that waits for the device raises here, before capture."""
        side, before = _side_stream(self.points.device), torch.cuda.get_sync_debug_mode()
        side.wait_stream(torch.cuda.current_stream())
        torch.cuda.set_sync_debug_mode("error")
        try:
            with torch.cuda.stream(side):
                for _ in range(3):
                    gradient(self.points, self.objective, self.points)
        finally:
            torch.cuda.set_sync_debug_mode(before)
            torch.cuda.current_stream().wait_stream(side)

    def replay(self, points: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
        self.points.copy_(points)
        self.objective.anchor.copy_(objective.anchor)
        self.objective.rival.copy_(objective.rival)
        self.graph.replay()
        return self.outputs
