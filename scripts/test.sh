#!/usr/bin/env bash
# Installs the project and its plugins into .venv, and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/python ] || python3 -m venv .venv
.venv/bin/python -m pip install --quiet --editable '.[dev]'
for plugin in plugins/*/; do
  .venv/bin/python -m pip install --quiet --editable "$plugin"
done
.venv/bin/memadapters models fetch
.venv/bin/python -m pytest --numprocesses 2 "$@"
