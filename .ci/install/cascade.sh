#!/bin/sh
# Installs redis-server, and llama.cpp with a small model, for the cascade's tests.
set -eu
cd "$(dirname "$0")/../.."

if ! command -v redis-server >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends redis-server
fi
if [ ! -x .tools/llama/bin/llama-server ]; then
    micromamba create -y -q -p "$PWD/.tools/llama" -c conda-forge 'llama.cpp=*=cpu*'
fi
if [ ! -f .tools/smollm2.gguf ]; then
    uv run -q --no-project --with 'gguf>=0.17,<1' --with 'huggingface-hub>=2.9,<3' \
        --with 'safetensors>=0.8,<1' python tests/support/smollm2_gguf.py .tools/smollm2.gguf
fi
