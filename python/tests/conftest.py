import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import tacita

ROOT = Path(__file__).parents[2]
CANCER = ROOT / "assets/cancer"
COMMAND = Path(sys.executable).with_name("tacita")


def command(*arguments):
    return subprocess.run(
        [COMMAND, *arguments], capture_output=True, text=True, timeout=120, check=False
    )


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def train():
    return pd.read_csv(CANCER / "train.csv")


@pytest.fixture(scope="session")
def test():
    return pd.read_csv(CANCER / "test.csv")


@pytest.fixture(scope="session")
def model(train):
    return tacita.compile(CANCER / "sklearn.onnx", train, label="diagnosis", reveal="scores")


@pytest.fixture
def start():
    """Starts processes that end with the test."""
    processes = []

    def start(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(arguments, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def pool():
    pool = ThreadPoolExecutor(8)
    yield pool
    pool.shutdown(wait=False)
