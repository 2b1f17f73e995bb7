# The tests need llama.cpp's core library alone. The rest is most of its build time.
set(LLAMA_BUILD_COMMON OFF)
set(LLAVA_BUILD OFF)
