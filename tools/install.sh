#!/bin/sh
# Installs this checkout and the given extras into .venv, as in: sh tools/install.sh jax,recordings
# uv selects the interpreter that .python-version names, and downloads it if it is not installed.
set -eu
extras=${1:?Expected comma-separated extras, such as jax,recordings.}
cd "$(dirname "$0")/.."

python3 -m venv .venv-uv
.venv-uv/bin/python -m pip install --quiet --upgrade uv
.venv-uv/bin/uv venv --quiet --seed --allow-existing .venv
.venv-uv/bin/uv pip install --quiet --python .venv --editable ".[$extras]"
