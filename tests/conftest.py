import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

# Tests run side by side, where threads that spin for each other cost far more than they gain.
os.environ.setdefault("OMP_NUM_THREADS", "1")

ROOT = Path(__file__).parent.parent
COMMAND = [str(Path(sys.executable).with_name("mbolab"))]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests leave the user's cache alone, and a download that they did not set up goes nowhere."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MBOLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MBOLAB_MIRROR", "http://127.0.0.1:9")
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MBOLAB_DATA"):
        pytest.skip("set MBOLAB_DATA to a design_bench_data folder")
    return Path(os.environ["MBOLAB_DATA"])


@pytest.fixture(scope="session")
def golden():
    if not os.environ.get("MBOLAB_GOLDEN"):
        pytest.skip("set MBOLAB_GOLDEN to a folder of scores from the original simulators")
    return Path(os.environ["MBOLAB_GOLDEN"])


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file in the test's own working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    return write


@pytest.fixture
def cli(tmp_path):
    """Run the installed command in the test's own folder, and check its exit status."""

    def cli(*arguments, status=0, **options):
        command = [*COMMAND, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return cli
