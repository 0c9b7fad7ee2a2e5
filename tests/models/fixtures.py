"""Fixtures that give models, for `conftest.py`."""

import fcntl
import os
import pickle
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT, python
from tfops import cli


@pytest.fixture(scope="session")
def zoo(tmp_path_factory, worker_id):
    """The folder of the models that `zoo.py` writes, once for all workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "zoo"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "old_control").exists():
            folder.mkdir(exist_ok=True)
            process = python("-m", "tests.models.zoo", folder)
            assert process.returncode == 0, process.stderr[-3000:]
    return folder


@pytest.fixture(scope="session")
def outside():
    if "TFOPS_MODELS" not in os.environ:
        pytest.skip("TFOPS_MODELS names no folder of models that others wrote")
    return Path(os.environ["TFOPS_MODELS"])


@pytest.fixture(scope="session")
def packaged(tmp_path_factory):
    archives = sorted((ROOT / ".models").glob("*"))
    if len(archives) < 2:
        pytest.skip("run `make models`")
    folder = tmp_path_factory.mktemp("packaged")
    shutil.unpack_archive(archives[0], folder, filter="data")
    shutil.unpack_archive(archives[1], folder, "zip")
    return {
        "cutkum": next(folder.glob("*/cutkum/frozen_model.pb")),
        "guesslang": folder / "guesslang/data/model",
    }


@pytest.fixture
def tensorflow_alone(tmp_path):
    """From a dict of jobs to their results, as `tensorflow_alone.py` says."""

    def run(jobs):
        (file := tmp_path / "jobs.pickle").write_bytes(pickle.dumps(jobs))
        process = python(ROOT / "tests/models/tensorflow_alone.py", file)
        assert process.returncode == 0, process.stderr[-3000:]
        return pickle.loads(file.read_bytes())

    return run


@pytest.fixture
def command(capsys):
    """Runs `tfops` in this process. Gives its status, and all that it printed on one line."""

    def run(*arguments):
        try:
            status = cli.main(list(map(str, arguments)))
        except SystemExit as usage:
            status = usage.code
        return status, " ".join("".join(capsys.readouterr()).split())

    return run
