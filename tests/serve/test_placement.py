"""Fitting a model to the memory, and `--dry-run`. The GPUs are stated or stand-ins."""

import io
import re
import shlex
from collections import Counter

import generated
import pytest
import stand_in_gpu
from toolrescue._cli import _arguments, main
from toolrescue.serve import Generator, Settings, _devices, _dry_run, _model

MIB = 1 << 20


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placement")
    return {kind: generated.tiny(folder / f"{kind}.gguf", kind) for kind in generated.KINDS}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return generated.large_header(tmp_path_factory.mktemp("large") / "large.gguf")


@pytest.fixture(autouse=True)
def no_real_gpu(monkeypatch):
    stand_in_gpu.install(monkeypatch)


@pytest.fixture
def dry_run(capsys):
    def dry_run(model, flags=""):
        status = main(["serve", "--dry-run", "--model", str(model), *shlex.split(flags)])
        return status, *capsys.readouterr()

    return dry_run


def table(plan):
    """Return the MiB of weights, cache and work, their total and the room, for each device."""
    rows = re.findall(r"^(\w+) +\d+((?: +[\d,.]+){5})$", plan, re.MULTILINE)
    return {name: [float(cell.replace(",", "")) for cell in cells.split()] for name, cells in rows}


def allocated(model, settings):
    """Return the MiB of llama.cpp's buffers on each device, and what the model then writes."""
    with _model.recorded_log() as lines, Generator(model, settings) as generator:
        request = {
            "messages": [{"role": "user", "content": "Hello. " * 20}],
            "temperature": 0,
            "max_tokens": 8,
        }
        text = generator.submit(request).result().turn.content
    log = "\n".join(lines).rpartition("loading model tensors")[2]
    sizes = Counter()
    for device, size in re.findall(r"([A-Z]+\d?)\w* +\w+ buffer size = +([\d.]+) MiB", log):
        sizes[device] += float(size)
    return sizes, text


@pytest.mark.parametrize("kind", generated.KINDS)
@pytest.mark.parametrize(
    "options",
    [{}, {"context": 2048, "reproducible": False}, {"context": 4096, "cache_type_k": "q8_0", "parallel": 1}],
)
def test_a_dry_run_says_what_llama_cpp_then_allocates(models, kind, options):
    settings = Settings(threads=1, **options)
    planned = table(_dry_run.dry_run(models[kind], settings)[0])
    assert planned["CPU"][3] == pytest.approx(allocated(models[kind], settings)[0]["CPU"], rel=0.1)


@pytest.mark.parametrize(
    ("kind", "cards", "options"),
    [
        ("experts", 1, {}),
        ("experts", 1, {"n_cpu_moe": "all"}),
        ("experts", 1, {"n_cpu_moe": 3, "gpu_layers": 3}),
        ("window", 1, {"gpu_layers": 2}),
        ("recurrent", 2, {"tensor_split": (3, 2)}),
        ("plain", 2, {"tensor_split": (0, 1)}),
    ],
)
def test_each_device_gets_the_weights_and_caches_that_were_planned(models, monkeypatch, kind, cards, options):
    on_cpu = allocated(models[kind], Settings(threads=1, context=2048, reproducible=False))[1]
    stand_in_gpu.install(monkeypatch, *[4096 * MIB] * cards)
    settings = Settings(threads=1, context=2048, **options)
    planned = table(_dry_run.dry_run(models[kind], settings)[0])
    with _model.recorded_log() as lines, Generator(models[kind], settings) as generator:
        assert generator.device == "CUDA"
    log = "\n".join(lines).rpartition("loading model tensors")[2]
    for name, (weights, cache, work, *_) in planned.items():

        def taken(kinds, name=name):
            return sum(map(float, re.findall(rf"{name}\w* +(?:{kinds}) buffer size = +([\d.]+)", log)))

        assert (weights, cache) == pytest.approx((taken("model"), taken("KV|RS")), abs=0.08)
        assert name == "CPU" or taken("compute") <= 1.1 * work
    sizes, text = allocated(models[kind], settings)
    assert (set(sizes), text) == (set(planned), on_cpu)


def test_a_model_is_loaded_within_the_free_memory_of_a_small_card(models, monkeypatch):
    stand_in_gpu.install(monkeypatch, 21 * MIB)
    sizes, _ = allocated(models["experts"], Settings(threads=1, context=4096, fit_target=2))
    assert 15 < sizes["CARD0"] < 21
    assert sizes["CPU"] > 1.6, "the experts"


def test_a_35b_mixture_at_3_bits_fits_12_gb_with_an_agents_context(large, dry_run):
    status, plan, _ = dry_run(large, "--free-vram 12GB --free-ram 16GB")
    assert (status, "fits, with 32,768 tokens" in plan) == (0, True)
    assert re.search(r"As flags: --gpu-layers 41 --n-cpu-moe \d+ --context 32768", plan)
    gpu, cpu = table(plan).values()
    # Ten layers have 2 KiB for a token, and thirty have 2.09 MiB for each of four sequences.
    assert gpu[1] == pytest.approx(640 + 251.25, abs=0.1)
    assert 15e9 < (gpu[0] + cpu[0]) * MIB < 17e9
    one_layer_of_experts = 364
    assert 0 <= 12e9 / MIB - 1024 - gpu[3] < one_layer_of_experts


def test_a_35b_mixture_that_is_kept_on_a_small_card_is_told_to_move_its_experts(large, dry_run):
    status, _, message = dry_run(large, "--free-vram 12GB --free-ram 16GB -ngl 99 -c 32768")
    assert (status, "--n-cpu-moe" in message) == (2, True)


@pytest.mark.parametrize(
    ("free", "flags"),
    [
        ("--free-vram 1GiB", "--gpu-layers 5 --context 65536"),
        ("--free-vram 120MiB", "--gpu-layers 5 --context 32768"),
        ("--free-vram 105MiB,105MiB", "--gpu-layers 5 --tensor-split 3,2 --context 32768"),
        ("--free-vram 97MiB", "--gpu-layers 4 --n-cpu-moe 4 --context 32768"),
        ("--free-vram 1GiB --cpu-moe", "--gpu-layers 5 --n-cpu-moe 4 --context 65536"),
        ("--free-vram 1GiB --device cpu", "--context 65536"),
        ("--free-ram 30MiB", "--context 16384"),
        ("--pool 20000", "--context 20000"),
        ("--free-ram 1MiB --fit off", "--context 32768"),
    ],
)
def test_experts_give_way_first_then_layers_and_then_the_context(models, dry_run, free, flags):
    status, plan, _ = dry_run(models["experts"], f"--fit-target 0 {free}")
    assert (status, plan.splitlines()[-1]) == (0, f"As flags: {flags}")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--free-vram 97MiB --fit-target 0 -ngl all -c 32768", "--gpu-layers"),
        ("--free-vram 97MiB,1GiB --fit-target 0 -ngl all -ts 1,0 -c 32768", "--tensor-split"),
        ("--free-ram 115MiB --context 65536 --no-reproducible", "--cache-type-k q8_0"),
        ("--free-ram 20MiB --context 8192 --pool 99999 --reproducible", "--pool"),
        ("--free-vram 500MiB", "--device cpu"),
    ],
)
def test_a_model_that_does_not_fit_gets_flags_with_which_it_does(models, dry_run, flags, advice):
    status, plan, message = dry_run(models["experts"], flags)
    assert (status, "does not fit" in plan, advice in message) == (2, True, True)
    for remedy in message.splitlines()[1:]:
        assert dry_run(models["experts"], f"{flags} {remedy}")[0] == 0


def test_a_model_that_cannot_fit_is_refused_before_it_is_loaded_unless_fitting_is_off(models):
    with pytest.raises(RuntimeError, match=r"on CPU, which has room for 1\. Take a smaller .* --fit off"):
        Generator(models["experts"], Settings(free_ram=MIB))
    with Generator(models["experts"], Settings(free_ram=MIB, fit=False)) as generator:
        assert generator.context == 32_768


def test_a_containers_limit_bounds_the_ram(monkeypatch, tmp_path):
    _model.start_library()
    monkeypatch.setattr(_devices, "_CONTAINER_LIMITS", [tmp_path / "limit"])
    (tmp_path / "limit").write_text("max\n")
    assert _devices.free_ram(Settings()) > 12345
    (tmp_path / "limit").write_text("12345\n")
    assert _devices.free_ram(Settings()) == 12345


@pytest.mark.parametrize("length", [0, 3, 100, 4000])
def test_a_file_without_a_whole_header_is_explained(models, dry_run, tmp_path, length):
    (tmp_path / "cut.gguf").write_bytes(models["plain"].read_bytes()[:length])
    status, _, message = dry_run(tmp_path / "cut.gguf")
    assert (status, "whole header" in message) == (2, True)


@pytest.mark.parametrize("missing", [1, 50_000])
def test_a_file_that_ends_in_its_weights_is_planned_as_incomplete_and_not_served(
    models, dry_run, tmp_path, missing
):
    whole = models["plain"].read_bytes()
    cut = tmp_path / "cut.gguf"
    cut.write_bytes(whole[:-missing])
    shortfall = f"{cut} is incomplete: it has {len(whole) - missing:,} of {len(whole):,} bytes"
    status, plan, _ = dry_run(cut)
    assert (status, plan.startswith(shortfall), "fits" in plan) == (0, True, False)
    assert dry_run(models["plain"])[1].startswith("plain fits, ")
    for fit in (True, False):
        with pytest.raises(RuntimeError, match=re.escape(shortfall)):
            Generator(cut, Settings(fit=fit))


def test_an_error_names_the_users_file_and_no_copy_of_its_header(models, dry_run, tmp_path):
    cut = tmp_path / "cut.gguf"
    cut.write_bytes(models["plain"].read_bytes()[:-1].replace(b"block_count", b"block_qount"))
    status, _, message = dry_run(cut)
    assert (status, f"cannot load {cut} " in message, "toolrescue-" in message) == (2, True, False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--context 512 --pool 256", "pool must be at least 512"),
        ("--free-vram 1GiB -ts 0", "tensor_split must have a number above 0"),
        ("--free-vram 1GiB -ts 1,1", "more shares than there are GPUs"),
        ("--reproducible -ctk q8_0", "its own types of cache"),
        ("--pool 16777217", "pool must be at most"),
        ("--context 16777217", "context must be at most"),
        ("-fa off -ctv q8_0", "requires flash_attn"),
    ],
)
def test_flags_that_clash_are_explained(models, dry_run, flags, message):
    status, _, said = dry_run(models["plain"], flags)
    assert (status, message in said) == (2, True), said


@pytest.mark.parametrize("flags", ["--free-vram 12", "-ngl -1", "-ts 1,x", "--fit yes", "-ctk q3"])
def test_a_bad_value_is_refused(flags):
    with pytest.raises(SystemExit):
        _arguments().parse_args(["serve", "--model", "m", *flags.split()])


def test_a_gpu_that_is_only_stated_serves_nothing(models):
    with pytest.raises(RuntimeError, match="--dry-run"):
        Generator(models["plain"], Settings(free_vram=(1 << 30,)))


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_is_shown_the_loading(models, monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", screen)
    Generator(models["plain"], Settings(context=256)).close()
    assert ("loading plain.gguf" in screen.getvalue()) == is_terminal
