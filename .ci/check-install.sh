#!/usr/bin/env bash
# Installs the base package as users do, outside the checkout, and checks that it serves: a built
# wheel with pip on the oldest Python, and a git URL with `uv tool install` on the newest.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
MAX_MEGABYTES=300  # Installed files, before Python adds its bytecode caches.

python_of() {
    if [ ! -x "$checkout/.tools/python-$1/bin/python" ]; then
        uv python find --system --no-project "$1" 2>/dev/null && return
        micromamba create --quiet --yes --prefix "$checkout/.tools/python-$1" \
            --channel conda-forge "python=$1" >&2
    fi
    echo "$checkout/.tools/python-$1/bin/python"
}

check() {
    local environment=$1 megabytes
    megabytes=$(du -sm --apparent-size "$environment" | cut -f1)
    echo "$2: $("$environment/bin/python" --version), $megabytes MB"
    [ "$megabytes" -lt "$MAX_MEGABYTES" ] || { echo "over $MAX_MEGABYTES MB" >&2; return 1; }
    (cd "$work" && NEEDLEROUTE_HOME="$environment-home" HF_HOME="$environment-hub" HF_HUB_OFFLINE=1 \
        "$environment/bin/python" -P "$checkout/.ci/smoke.py" "$environment/bin/needleroute")
}

with_pip() {
    uv build --quiet --wheel --out-dir "$work/dist"
    "$(python_of 3.11)" -m venv --without-pip "$work/pip"
    uv tool run --quiet pip --python "$work/pip" install -qq --no-compile "$work"/dist/*.whl
    check "$work/pip" "pip, from a wheel"
}

with_uv() {
    local python
    python=$(python_of 3.14)  # onnxruntime has no wheel for a later one.
    # A repository of the working tree, so that uncommitted changes are checked too.
    git init --quiet "$work/repository"
    git --git-dir "$work/repository/.git" --work-tree . add pyproject.toml README.md LICENSE \
        export models proxy runtime
    git -C "$work/repository" -c user.name=ci -c user.email=ci@example.com commit --quiet -m Check
    UV_TOOL_DIR="$work/tools" UV_TOOL_BIN_DIR="$work/bin" \
        uv tool install --quiet --python "$python" "git+file://$work/repository"
    check "$work/tools/needleroute" "uv tool, from git"
}

with_uv & uv_job=$!
with_pip & pip_job=$!
status=0
wait "$uv_job" || status=1
wait "$pip_job" || status=1
exit "$status"
