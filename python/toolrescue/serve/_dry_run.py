"""Says what would go where, from a model's header alone."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from . import _devices, _ggml, _hub, _incomplete
from ._fitting import Fitter, MemoryPlan
from ._needs import MIB, Needs
from ._settings import Settings

MAX_HEADER_BYTES = 256 * MIB
_FIRST_READ = 4 * MIB
_ALIGNMENT = 32
_COLUMNS = ("Layers", "Weights", "Cache", "Work", "Total", "Room")


def dry_run(model: str | Path, settings: Settings) -> tuple[str, str | None]:
    """Return the plan as text, and if it does not fit, what would."""
    gpus = _devices.gpus(settings, is_dry_run=True)
    parts = _hub.parts_at_hand(model)
    with _outline(model, parts) as path, Needs(path, gpus) as needs:
        fitter = Fitter(needs, gpus, _devices.free_ram(settings))
        plan = fitter.plan(settings)
        refusal = fitter.refusal(plan, settings) if settings.fit and not plan.fits else None
    return _describe(_hub.name_of(model), plan, _incomplete.shortfalls(parts)), refusal


def _describe(name: str, plan: MemoryPlan, shortfalls: list[str]) -> str:
    buffers = plan.buffers
    verdict = "fits" if plan.fits else "does not fit"
    if shortfalls:
        verdict = "would fit once it is whole" if plan.fits else "would not fit once it is whole"
    lines = [
        *(f"{shortfall}, so it cannot be served." for shortfall in shortfalls),
        f"{name} {verdict}, with {buffers.context:,} tokens of context in a pool of {buffers.pool:,}.",
        "",
    ]
    lines.append("MiB".ljust(8) + "".join(title.rjust(11) for title in _COLUMNS))
    for share in plan.shares:
        sizes = (share.weights, share.cache, share.work, share.total, max(share.room, 0))
        lines.append(f"{share.name:8}{share.layers:11}" + "".join(f"{size / MIB:11,.1f}" for size in sizes))
    lines.append("")
    if plan.placement.n_cpu_moe:
        lines.append(f"The experts of the first {plan.placement.n_cpu_moe} layers are on the CPU.")
    if buffers.checkpoints:
        lines.append(
            f"Checkpoints take up to {buffers.checkpoints / MIB:,.1f} MiB more of RAM, as they are made."
        )
    lines.append(" ".join(["As flags:", *plan.placement.flags(), f"--context {buffers.context}"]))
    return "\n".join(lines)


@contextlib.contextmanager
def _outline(model: str | Path, parts: list[Path]) -> Iterator[Path]:
    """Yield a file with the model's header and its full length, which llama.cpp insists on."""
    if parts and all(map(_is_whole, parts)):
        yield parts[0]
        return
    with tempfile.TemporaryDirectory(prefix="toolrescue-") as folder:
        copies = []
        for name, file in _hub.open_parts(model):
            copies.append(Path(folder, name))
            _copy_header(file, copies[-1])
        try:
            yield copies[0]
        except RuntimeError as error:
            # The user knows nothing of the copies.
            given = str(error).replace(str(copies[0]), str(model))
            raise RuntimeError(given.replace(folder + os.sep, "")) from None


def _is_whole(path: Path) -> bool:
    header = _ggml.read_header(path)
    return header is not None and header.file_size <= path.stat().st_size


def _copy_header(source: BinaryIO, target: Path) -> None:
    """The weights are a hole in the copy, which most file systems give no space."""
    with target.open("wb") as copy:
        data = source.read(_FIRST_READ)
        is_gguf = data.startswith(b"GGUF")
        while is_gguf and data and copy.tell() < MAX_HEADER_BYTES:
            copy.write(data)
            # A header that stands alone may lack the padding that should follow it.
            copy.truncate(copy.tell() + -copy.tell() % _ALIGNMENT)
            if header := _ggml.read_header(target):
                copy.truncate(header.file_size)
                return
            data = source.read(copy.tell())
    raise RuntimeError(f"cannot load {target.name} as a GGUF model: it does not begin with a whole header")
