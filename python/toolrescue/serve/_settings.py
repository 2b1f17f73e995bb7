"""How a model is loaded and how its turns are steered."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from .._native import Dialect, Policy
from .._steering.calibration import SHARE

CacheType: TypeAlias = Literal["f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"]

MOST_POOL_TOKENS = 1 << 24
"""llama.cpp takes RAM for each cell of a cache, even when it only measures one."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `toolrescue serve`, under the names of its flags."""

    parallel: int = 4
    """Sequences that decode in one batch."""
    context: int | None = None
    """The most tokens in a sequence. The default is fitted to the model and the memory, up to 65,536."""
    pool: int | None = None
    """The tokens that all sequences share. The default is `context`."""
    queue: int = 64
    """Requests that may wait for a slot."""
    threads: int | None = None
    """CPU threads for the model. The default follows the number of cores."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the model runs. `auto` takes a GPU if the build of llama-cpp-python finds one."""
    gpu_layers: int | Literal["all"] | None = None
    """This many of the last layers go to the GPUs. The default is as many as fit."""
    n_cpu_moe: int | Literal["all"] | None = None
    """The experts of this many of the first layers stay on the CPU. The default is as few as must."""
    tensor_split: tuple[float, ...] | None = None
    """Each GPU's share of the layers. The default is to fill one after the other."""
    cache_type_k: CacheType | None = None
    """The type of the cached keys. The default is f16, or bf16 for reproducible results."""
    cache_type_v: CacheType | None = None
    """The type of the cached values. A quantized one needs flash attention."""
    flash_attn: Literal["auto", "on", "off"] = "auto"
    """`auto` uses flash attention where the device has it."""
    fit: bool = True
    """Whether what is not set is fitted to the free memory, and a model that does not fit is refused."""
    fit_target: int = 1024
    """The MiB that stay free on each GPU."""
    free_vram: tuple[int, ...] | None = None
    """The free bytes of each GPU, in place of what it reports."""
    free_ram: int | None = None
    """The free bytes of RAM, in place of what the system reports."""
    dialect: str | Dialect | None = None
    """The default is to detect it from the chat template."""
    chat_template: str | None = None
    """The text of a Jinja template to use instead of the model's."""
    grammar: bool = True
    """Whether a grammar holds every call, and not only one that the request demands."""
    rescue: bool = True
    """Whether broken calls are repaired."""
    resume: bool = True
    """Whether a failed turn goes back to its last good token for one more try. It needs `grammar`."""
    force_call: bool = False
    """Whether a resumed turn must be a call."""
    call_temperature: float | None = 0.0
    """The temperature while the grammar holds, if it is below the request's. None keeps the request's."""
    calibration: float = SHARE
    """The share of the model's bias toward a tool that is taken off when it hesitates between names."""
    policy: Policy | None = None
    """What may be rescued. With `rescue` off, nothing is."""
    clean_history: bool = True
    """Whether leaked markup is taken out of past turns."""
    stream_arguments: bool = False
    """Whether a streamed call's arguments are sent as they come."""
    reasoning_budget: int | None = None
    """The most tokens of reasoning in a turn whose request sets none. 0 turns thinking off."""
    way_back: float = 0.97
    """A call whose opener had a lower chance gives way to words if the model breaks it off, or wavers."""
    fast_forward: bool = True
    """Whether the tokens that a grammar forces are read in one step."""
    drafts: bool = True
    """Whether the next tokens are guessed, from the prompt and from earlier calls, and tried in one step."""
    reproducible: bool | None = None
    """Whether to use the slower CPU kernels that round alike in any batch. The default is to, for Q8_0.

    True also gives layers with a sliding window a whole cache, without which they round by their history.
    """

    def __post_init__(self) -> None:
        for name, least in (
            ("parallel", 1),
            ("context", 16),
            ("pool", self.context or 16),
            ("fit_target", 0),
            ("free_ram", 0),
            ("queue", 0),
            ("threads", 1),
            ("call_temperature", 0),
            ("calibration", 0),
            ("way_back", 0),
            ("reasoning_budget", 0),
        ):
            if (value := getattr(self, name)) is not None and not value >= least:
                raise ValueError(f"{name} must be at least {least}, not {value}")
        for name in ("context", "pool"):
            if (value := getattr(self, name) or 0) > MOST_POOL_TOKENS:
                raise ValueError(f"{name} must be at most {MOST_POOL_TOKENS}, not {value}")
        if self.device not in ("auto", "cpu", "cuda"):
            raise ValueError(f'device must be "auto", "cpu" or "cuda", not {self.device!r}')
        self._check_placement()
        self._check_kernels()

    def _check_placement(self) -> None:
        for name in ("gpu_layers", "n_cpu_moe"):
            value = getattr(self, name)
            if value not in (None, "all") and not (isinstance(value, int) and value >= 0):
                raise ValueError(f'{name} must be "all" or at least 0, not {value!r}')
        for name in ("tensor_split", "free_vram"):
            values = getattr(self, name)
            if values is not None and not (0 < sum(values) < math.inf and min(values) >= 0):
                raise ValueError(f"{name} must have a number above 0 and none below, not {values}")

    def _check_kernels(self) -> None:
        for name in ("cache_type_k", "cache_type_v"):
            if (value := getattr(self, name)) not in (None, *get_args(CacheType)):
                raise ValueError(f"{name} must be one of {', '.join(get_args(CacheType))}, not {value!r}")
        if self.flash_attn not in ("auto", "on", "off"):
            raise ValueError(f'flash_attn must be "auto", "on" or "off", not {self.flash_attn!r}')
        if self.reproducible and self._chooses_kernels():
            raise ValueError(
                "reproducible needs flash attention and its own types of cache; leave those unset"
            )

    def _chooses_kernels(self) -> bool:
        return bool(self.cache_type_k or self.cache_type_v) or self.flash_attn == "off"
