"""Fits a model's layers and its context to the free memory."""

import bisect
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from .._log import log
from . import _devices, _hub, _incomplete
from ._context import AGENT_CONTEXT
from ._ggml import Gpu
from ._model import ALL_LAYERS, Placement
from ._needs import MIB, Buffers, Needs
from ._settings import Settings

DEFAULT_CONTEXTS = (65_536, 49_152, AGENT_CONTEXT, 24_576, 16_384, 8_192, 4_096)
RAM_SHARE = 0.8
"""A context that nobody asked for leaves the rest of the free RAM to checkpoints and other programs."""


@dataclass
class Share:
    """The bytes that one device is given."""

    name: str
    room: int
    """What is free on it, less the margin."""
    work: int
    layers: int = 0
    weights: int = 0
    cache: int = 0

    @property
    def total(self) -> int:
        return self.weights + self.cache + self.work


@dataclass(frozen=True)
class MemoryPlan:
    placement: Placement
    buffers: Buffers
    gpus: list[Share]
    cpu: Share

    @property
    def shares(self) -> list[Share]:
        return [*self.gpus, self.cpu]

    @property
    def fits(self) -> bool:
        return all(share.total <= share.room for share in self.shares)


def place(path: Path, settings: Settings) -> tuple[Placement, Settings]:
    """Return where the weights go, and the settings with their context. Raises RuntimeError."""
    gpus = _devices.gpus(settings, is_dry_run=False)
    if shortfalls := _incomplete.shortfalls(_hub.local_parts(path)):
        raise RuntimeError("; ".join([*shortfalls, "finish the download, or download it again"]))
    if not settings.fit:
        shares = _padded(settings.tensor_split or [gpu.free for gpu in gpus], len(gpus))
        layers = ALL_LAYERS if settings.gpu_layers is None else _count(settings.gpu_layers)
        return Placement(gpus, shares, layers, _count(settings.n_cpu_moe or 0)), settings
    with Needs(path, gpus) as needs:
        fitter = Fitter(needs, gpus, _devices.free_ram(settings))
        plan = fitter.plan(settings)
        if not plan.fits:
            raise RuntimeError(fitter.refusal(plan, settings))
    context = plan.buffers.context
    if settings.context is None and context < min(
        needs.trained_context, settings.pool or AGENT_CONTEXT, AGENT_CONTEXT
    ):
        log.warning(
            "the memory holds only %d tokens of context; try --cache-type-k q8_0 --cache-type-v q8_0", context
        )
    return plan.placement, replace(settings, context=context)


class Fitter:
    def __init__(self, needs: Needs, gpus: tuple[Gpu, ...], free_ram: int) -> None:
        self._needs = needs
        self._gpus = gpus
        self._free_ram = free_ram

    def plan(self, settings: Settings) -> MemoryPlan:
        """Return the best plan that keeps to the settings. If none fits, one with the least context."""
        if not settings.fit:
            shares = settings.tensor_split or tuple(gpu.free for gpu in self._gpus)
            return next(self._plans(replace(settings, tensor_split=shares or None)))
        *longer, shortest = self._contexts(settings)
        for context in longer:
            plans = self._plans(replace(settings, context=context))
            # Only an agent's context is worth a slower placement.
            for plan in itertools.islice(plans, 1 if context > AGENT_CONTEXT else None):
                if plan.fits and plan.cpu.total <= RAM_SHARE * plan.cpu.room:
                    return plan
        return min(self._plans(replace(settings, context=shortest)), key=_excess)

    def _contexts(self, settings: Settings) -> list[int]:
        if settings.context is not None:
            return [settings.context]
        most = min(self._needs.trained_context, settings.pool or DEFAULT_CONTEXTS[0])
        return sorted({min(context, most) for context in DEFAULT_CONTEXTS}, reverse=True)

    def _plans(self, settings: Settings) -> Iterator[MemoryPlan]:
        """Yield all that keep to the settings, the fastest first."""
        gpus = () if settings.device == "cpu" else self._gpus
        buffers = self._needs.buffers(settings, is_on_gpu=bool(gpus))
        if not gpus:
            yield self._weigh(Placement(), [], buffers, settings)
            return
        for gpu_layers, n_cpu_moe in self._offloads(settings):
            unsplit = Placement(gpus, (), gpu_layers, n_cpu_moe)
            if settings.tensor_split:
                counts = _split_by_shares(gpu_layers, _padded(settings.tensor_split, len(gpus)))
            else:
                counts = self._split_by_room(unsplit, buffers, settings)
            yield self._weigh(replace(unsplit, tensor_split=tuple(counts)), counts, buffers, settings)

    def _offloads(self, settings: Settings) -> Iterator[tuple[int, int]]:
        """Yield the layers on GPUs and those with experts on the CPU. Experts leave first: few are used."""
        layers = self._needs.layers
        with_experts = max((n + 1 for n, size in enumerate(self._needs.experts) if size), default=0)
        n_cpu_moe = min(_count(settings.n_cpu_moe or 0), with_experts)
        if settings.gpu_layers is not None:
            yield min(_count(settings.gpu_layers), layers), n_cpu_moe
            return
        if settings.n_cpu_moe is None:
            yield from ((layers, count) for count in range(with_experts))
            n_cpu_moe = with_experts
        yield from ((count, n_cpu_moe) for count in range(layers, -1, -1))

    def _on_gpus(self, placement: Placement) -> range:
        return range(self._needs.layers - placement.gpu_layers, self._needs.layers)

    def _gpu_weights(self, layer: int, placement: Placement) -> int:
        needs = self._needs
        if layer == needs.layers - 1:
            return needs.weights[layer] + needs.tied_output
        return needs.weights[layer] + (needs.experts[layer] if layer >= placement.n_cpu_moe else 0)

    def _split_by_room(self, placement: Placement, buffers: Buffers, settings: Settings) -> list[int]:
        """Fill one GPU after the other, and return how many layers each has. The last takes the rest."""
        rooms = [_room(gpu, settings) - buffers.gpu_work for gpu in placement.gpus]
        counts = [0] * len(rooms)
        index = 0
        for layer in self._on_gpus(placement):
            size = self._gpu_weights(layer, placement) + buffers.cache[layer]
            while size > rooms[index] and index < len(rooms) - 1:
                index += 1
            rooms[index] -= size
            counts[index] += 1
        return counts

    def _weigh(
        self, placement: Placement, counts: list[int], buffers: Buffers, settings: Settings
    ) -> MemoryPlan:
        needs = self._needs
        weights = needs.input + sum(needs.weights) + sum(needs.experts)
        cpu = Share("CPU", self._free_ram, buffers.cpu_work, needs.layers, weights, sum(buffers.cache))
        if placement.gpu_layers:
            cpu.weights += needs.tied_output
        layers = iter(self._on_gpus(placement))
        gpus = []
        for gpu, count in zip(placement.gpus, counts, strict=True):
            share = Share(gpu.name, _room(gpu, settings), buffers.gpu_work, count)
            for layer in itertools.islice(layers, count):
                share.weights += self._gpu_weights(layer, placement)
                share.cache += buffers.cache[layer]
            cpu.layers -= share.layers
            cpu.weights -= share.weights
            cpu.cache -= share.cache
            if gpu in placement.shares():
                gpus.append(share)
        return MemoryPlan(placement, buffers, gpus, cpu)

    def refusal(self, plan: MemoryPlan, settings: Settings) -> str:
        """Say why a plan does not fit, and which flags would make the model fit."""
        lacks = " and ".join(
            f"{share.total // MIB:,} MiB on {share.name}, which has room for {max(share.room, 0) // MIB:,}"
            for share in plan.shares
            if share.total > share.room
        )
        reason = f"the model does not fit: with {plan.buffers.context:,} tokens of context it needs {lacks}"
        if remedies := self._remedies(settings):
            return f"{reason}. It fits with any one of these lines:\n  " + "\n  ".join(remedies)
        return f"{reason}. Take a smaller quantization, or give --fit off to load it all the same"

    def _remedies(self, settings: Settings) -> list[str]:
        placed = replace(settings, gpu_layers=None, n_cpu_moe=None, tensor_split=None)
        shorter = replace(settings, context=None, pool=None)
        on_cpu = replace(settings, device="cpu")
        both = replace(placed, context=None, pool=None)
        for changes in (
            [placed, shorter, _with_small_cache(settings)],
            [both, _with_small_cache(both), on_cpu],
            [replace(shorter, device="cpu"), replace(both, fit_target=0)],
        ):
            remedies = []
            for changed in changes:
                # Some models cannot have a quantized cache.
                with contextlib.suppress(RuntimeError):
                    if (plan := self.plan(changed)).fits:
                        remedies.append(" ".join(_changed_flags(settings, changed, plan)))
            if remedies:
                return remedies
        return []


def _with_small_cache(settings: Settings) -> Settings:
    if settings.reproducible or settings.flash_attn == "off":
        return settings
    return replace(settings, cache_type_k="q8_0", cache_type_v="q8_0")


def _changed_flags(given: Settings, changed: Settings, plan: MemoryPlan) -> Iterator[str]:
    if any(
        getattr(given, name) != getattr(changed, name) for name in ("gpu_layers", "n_cpu_moe", "tensor_split")
    ):
        yield from plan.placement.flags()
        if given.n_cpu_moe and not plan.placement.n_cpu_moe:
            yield "--n-cpu-moe 0"
    if (given.context, given.pool) != (changed.context, changed.pool):
        yield f"--context {plan.buffers.context}"
    if given.pool != changed.pool:
        yield f"--pool {plan.buffers.pool}"
    for name in ("cache_type_k", "cache_type_v", "device", "fit_target"):
        if getattr(given, name) != getattr(changed, name):
            yield f"--{name.replace('_', '-')} {getattr(changed, name)}"


def _excess(plan: MemoryPlan) -> int:
    return sum(max(share.total - share.room, 0) for share in plan.shares)


def _room(gpu: Gpu, settings: Settings) -> int:
    return gpu.free - settings.fit_target * MIB


def _count(layers: int | Literal["all"]) -> int:
    return ALL_LAYERS if layers == "all" else min(layers, ALL_LAYERS)


def _padded(shares: Sequence[float], length: int) -> tuple[float, ...]:
    return (*shares, *[0] * length)[:length]


def _split_by_shares(layers: int, shares: Sequence[float]) -> list[int]:
    """Return how many layers each GPU gets, as llama.cpp rounds it."""
    ends = list(itertools.accumulate(shares))
    counts = [0] * len(shares)
    for layer in range(layers):
        counts[bisect.bisect_right(ends, layer * ends[-1] / layers)] += 1
    return counts
