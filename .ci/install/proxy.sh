#!/usr/bin/env bash
# Installs what the proxy's tests talk to, under .tools/: the reference MCP servers, and the
# official conformance suite with the Node 22 that it needs.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools="$PWD/.tools"

if [ ! -x "$tools/node/bin/node" ]; then
    if node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null; then
        mkdir -p "$tools/node/bin"
        ln -sf "$(command -v node)" "$(command -v npm)" "$tools/node/bin/"
    else
        micromamba create --quiet --yes --prefix "$tools/node" --channel conda-forge nodejs=22
    fi
fi

if [ ! -e "$tools/mcp-npm/node_modules/.bin/conformance" ]; then
    PATH="$tools/node/bin:$PATH" npm install --silent --no-audit --no-fund --prefix "$tools/mcp-npm" \
        @modelcontextprotocol/conformance@0.2.0-alpha.12 \
        @modelcontextprotocol/server-everything@2026.8.31 \
        @modelcontextprotocol/server-filesystem@2026.8.31 \
        @modelcontextprotocol/server-memory@2026.8.31
fi

if [ ! -x "$tools/mcp-python/bin/mcp-server-time" ]; then
    uv venv --quiet --allow-existing "$tools/mcp-python"
    uv pip install --quiet --compile-bytecode --python "$tools/mcp-python" \
        mcp-server-git==2026.10.19 mcp-server-time==2026.10.19
fi
