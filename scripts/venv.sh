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
    maturin develop --release --locked --quiet
}
