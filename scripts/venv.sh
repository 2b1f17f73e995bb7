# Sourced by the other scripts: moves to the checkout and enters its virtual environment.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
for program in "${PYTHON:-python3}" cargo; do
    command -v "$program" >/dev/null || { echo "$program is missing: install Python 3.10+ and Rust 1.91+" >&2; exit 1; }
done
[ -f .venv/bin/activate ] || "${PYTHON:-python3}" -m venv .venv
source .venv/bin/activate

# Installs the locked development tools, and an optimised build of the checkout.
develop() {
    CMAKE_ARGS="${CMAKE_ARGS:-} -DCMAKE_PROJECT_llama_cpp_INCLUDE='$PWD/scripts/llama-cpp.cmake'" \
        python -m pip install --quiet --requirement requirements-dev.txt
    # Only its data is used.
    python -m pip install --quiet --no-deps bfcl-eval==2026.3.23
    maturin develop --release --locked --quiet
}

# Enters a second environment, with vLLM and SGLang as far as they run on a CPU. It takes about 10 GB.
enter_hosts() {
    develop
    maturin build --release --locked --quiet --out target/hosts
    [ -f .venv-hosts/bin/activate ] || python -m venv .venv-hosts
    source .venv-hosts/bin/activate
    # The hosts' own requirements are GPU kernels, and contradict each other.
    python -m pip install --quiet --no-deps --requirement requirements-hosts.txt vllm==0.36.0 sglang==1.0.1
    python -m pip install --quiet --no-deps --force-reinstall target/hosts/*.whl
    export VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1
}

# Installs LiteLLM's proxy in a third environment, of about 600 MB. Call it after enter_hosts.
install_litellm() {
    [ -f .venv-litellm/bin/activate ] || python -m venv .venv-litellm
    .venv-litellm/bin/python -m pip install --quiet --no-deps --requirement requirements-litellm.txt
    .venv-litellm/bin/python -m pip install --quiet --no-deps --force-reinstall target/hosts/*.whl
    export TOOLRESCUE_LITELLM="$PWD/.venv-litellm/bin/litellm"
}
