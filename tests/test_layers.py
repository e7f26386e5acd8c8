"""The packages import one another only as the contracts in pyproject.toml allow."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("importlinter")

ROOT = Path(__file__).parent.parent
LINT = "from importlinter.cli import lint_imports_command; lint_imports_command()"


def lint_imports(source):
    return subprocess.run(
        [sys.executable, "-c", LINT, "--no-cache", "--config", ROOT / "pyproject.toml"],
        cwd=source,
        env={**os.environ, "PYTHONPATH": str(source), "COLUMNS": "200"},
        capture_output=True,
        encoding="utf-8",
    )


def test_the_contracts_hold():
    linted = lint_imports(ROOT / "src")
    assert linted.returncode == 0, linted.stdout + linted.stderr


def test_the_contracts_catch_what_they_forbid(tmp_path):
    forbidden = [
        ("ir", "backedge.analysis"),
        ("analysis", "backedge.passes"),
        ("frontend", "backedge.analysis"),
        ("backend", "backedge.passes"),
        ("passes", "backedge.runtime"),
        ("ir", "numpy"),
        ("analysis", "llvmlite"),
        ("passes", "ast"),
    ]
    package = shutil.copytree(ROOT / "src" / "backedge", tmp_path / "backedge")
    for layer in ("frontend", "backend", "runtime"):
        (package / layer).mkdir(exist_ok=True)
        (package / layer / "__init__.py").touch()
    for n, (layer, imported) in enumerate(forbidden):
        (package / layer / f"stray{n}.py").write_text(f"import {imported}\n")

    linted = lint_imports(tmp_path)

    assert linted.returncode == 1
    for n, (layer, imported) in enumerate(forbidden):
        assert f"backedge.{layer}.stray{n} -> {imported}" in linted.stdout
