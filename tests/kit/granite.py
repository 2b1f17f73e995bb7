"""Makes the test model, granite-4.0-350m, as a quantized GGUF file, without torch.

`python tests/kit/granite.py Q4_K_M` prints the path of the cached file. A second argument may name
SmolLM3-3B, which is built alike.
"""

import itertools
import json
import os
import sys
import tempfile
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import safetensors
from filelock import FileLock
from huggingface_hub import snapshot_download

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "toolrescue"
NAME = "granite-4.0-350m"
# Each model's owner, architecture and pre-tokenizer.
MODELS = {NAME: ("ibm-granite", "granite", "dbrx"), "SmolLM3-3B": ("HuggingFaceTB", "smollm3", "smaug-bpe")}
# The writer's method for each field of config.json.
SETTINGS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "head_count": "num_attention_heads",
    "head_count_kv": "num_key_value_heads",
    "rope_freq_base": "rope_theta",
    "layer_norm_rms_eps": "rms_norm_eps",
    "attention_scale": "attention_multiplier",
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "logit_scale": "logits_scaling",
}


def checkpoint(name=NAME):
    return Path(
        snapshot_download(f"{MODELS[name][0]}/{name}", allow_patterns=["*.json", "*.jinja", "*.safetensors"])
    )


def cached(name, make):
    """Return a path in the cache. If it is missing, `make` builds it in a scratch folder and returns it."""
    target = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    # On a new machine, all of pytest's workers come here at once.
    with FileLock(CACHE / f"{name}.lock"):
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                make(Path(scratch)).rename(target)
    return target


def quantized(quant, name=NAME):
    def quantize(scratch):
        full, small = scratch / "full.gguf", scratch / "small.gguf"
        convert(checkpoint(name), full, *MODELS[name][1:])
        params = llama_cpp.llama_model_quantize_default_params()
        params.ftype = gguf.LlamaFileType[f"MOSTLY_{quant}"]
        assert llama_cpp.llama_model_quantize(bytes(full), bytes(small), params) == 0
        return small

    return cached(f"{name}-{quant}.gguf", quantize)


def convert(folder, target, architecture, pre_tokenizer):
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, architecture)
    for method, field in SETTINGS.items():
        if field in config:
            getattr(writer, f"add_{method}")(config[field])
    writer.add_tokenizer_pre(pre_tokenizer)
    write_vocabulary(folder, writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    for name, weight in llama_style_weights(folder, config):
        stored = weight.astype(np.float16 if weight.ndim == 2 else np.float32)
        writer.add_tensor(names.get_name(name, [".weight"]), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_vocabulary(folder, writer):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}

    def kind(text):
        if text not in added:
            return gguf.TokenType.NORMAL
        is_control = added[text]["special"] or text.startswith("<|")
        return gguf.TokenType.CONTROL if is_control else gguf.TokenType.USER_DEFINED

    texts = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(texts)
    writer.add_token_types([kind(text) for text in texts])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def llama_style_weights(folder, config):
    """Yield the weights with the fused feed-forward matrix split, and rotary pairs side by side."""
    head_size = config["hidden_size"] // config["num_attention_heads"]
    paired = np.arange(head_size).reshape(2, -1).T.ravel()
    shards = (
        sorted(safetensors.deserialize(path.read_bytes())) for path in sorted(folder.glob("*.safetensors"))
    )
    for name, tensor in itertools.chain.from_iterable(shards):
        # A bfloat16 is the upper half of a float32.
        upper = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
        weight = upper.view(np.float32).reshape(tensor["shape"])
        if "q_proj" in name or "k_proj" in name:
            yield name, weight.reshape(-1, head_size, weight.shape[1])[:, paired].reshape(weight.shape)
        elif "input_linear" in name:
            for part, half in zip(("gate", "up"), np.split(weight, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}_proj"), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weight


if __name__ == "__main__":
    print(quantized(*sys.argv[1:]))
