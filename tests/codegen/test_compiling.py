"""`tfops generate` on C++ files, and `--project`."""

import shutil
import subprocess
from importlib import metadata

import pytest
from tfops.codegen.reading import compiling, cuda

from tests.support import ROOT, python
from tfops import cli

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++ to compile with"),
]

OP = """
#include "tensorflow/core/framework/op.h"
#include "the name.h"
int helper();
REGISTER_OP(NAME).Input("x: float").Output("y: float").Attr(helper() ? "a: int" : "b: int");
"""


@pytest.fixture
def generate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = cli.main(["generate", *arguments, "--out", "out é"])
        return status, "".join(capsys.readouterr())

    return run


def test_only_what_has_changed_is_compiled(tmp_path, generate):
    (tmp_path / "op.cc").write_text(OP)
    (tmp_path / "the name.h").write_text('#define NAME "First"\n')
    (tmp_path / "helper.cpp").write_text('#include "value.h"\nint helper() { return VALUE; }\n')
    (tmp_path / "value.h").write_text("#define VALUE 1\n")
    arguments = ["op.cc", "helper.cpp", "--project", "my-ops"]
    bindings, settings = tmp_path / "out é/my_ops/custom_ops.py", tmp_path / "out é/pyproject.toml"
    status, text = generate(*arguments)
    assert (status, text.count("Compiling")) == (0, 2) and "a: int" in bindings.read_text(), text
    status, text = generate(*arguments, "--check")
    assert status == 0 and "Compiling" not in text

    (tmp_path / "value.h").write_text("#define VALUE oops\n")
    status, text = generate(*arguments)
    assert status == 2 and "value.h:1:" in text and "helper.cpp does not compile" in text
    assert "a: int" in bindings.read_text()

    (tmp_path / "value.h").write_text("#define VALUE 0\n")
    settings.write_text(mine := settings.read_text().partition("\n")[2] + "# Mine.\n")
    status, text = generate(*arguments)
    assert status == 0 and "Compiling helper.cpp" in text and "Compiling op.cc" not in text
    assert "b: int" in bindings.read_text() and settings.read_text() == mine

    status, text = generate("helper.cpp")
    assert status == 2 and "have no REGISTER_OP" in text


def test_an_object_file_of_the_users_is_linked_anew(tmp_path, generate, monkeypatch):
    (tmp_path / "op.cc").write_text(OP)
    (tmp_path / "the name.h").write_text('#define NAME "First"\n')
    monkeypatch.setenv("LDFLAGS", "helper.o")
    for value, attr in [(1, "a: int"), (0, "b: int")]:
        (tmp_path / "helper.cc").write_text(f"int helper() {{ return {value}; }}\n")
        subprocess.run(["g++", "-fPIC", "-c", "helper.cc"], check=True)
        status, text = generate("op.cc")
        assert status == 0 and attr in (tmp_path / "out é/custom_ops.py").read_text(), text


def test_a_missing_compiler_or_file(tmp_path, generate, monkeypatch):
    status, text = generate("op.cc")
    assert status == 2 and "op.cc" in text and not (tmp_path / "out é").exists()
    (tmp_path / "op.cc").touch()
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "CXX names the compiler 'no-such-compiler'" in generate("op.cc")[1]
    monkeypatch.delenv("CXX")
    monkeypatch.setenv("PATH", "")
    assert "no C++ compiler was found" in generate("op.cc")[1]


@pytest.mark.parametrize("name", ["1st", "a b", "class", "json", 'x"', "tfops", "ops-"])
def test_a_name_that_no_project_can_have(generate, name):
    with pytest.raises(SystemExit):
        generate("op.cc", "--project", name)


def test_include_and_link_flags_are_kept(tmp_path, generate, monkeypatch):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers/the name.h").write_text('#define NAME "First"\n')
    (tmp_path / "op.cc").write_text(OP)
    (tmp_path / "helper.cc").write_text("int helper() { return 1; }\n")
    subprocess.run(["g++", "-fPIC", "-c", "helper.cc"], check=True)
    monkeypatch.setenv("LDFLAGS", str(tmp_path / "helper.o"))
    assert generate("op.cc", "-I", "my headers", "--project", "mine")[0] == 0
    assert str(tmp_path) not in (tmp_path / "out é/mine/_flags.toml").read_text()
    monkeypatch.delenv("LDFLAGS")
    status, text = generate("op.cc", "--project", "mine", "--check")
    assert status == 0 and "Using the flags" in text, text
    monkeypatch.chdir(tmp_path / "my headers")
    assert cli.main(["generate", "../op.cc", "--project", "mine", "--out", "../out é"]) == 0


def test_a_project_asks_for_the_tensorflow_that_is_installed(monkeypatch):
    from tfops.codegen.writing import render

    monkeypatch.setattr(
        metadata, "packages_distributions", lambda: {"tensorflow": ["tensorflow_cpu"]}
    )
    assert 'dependencies = ["tensorflow_cpu==2.' in render.project("a", "a", True)
    assert "dependencies = []" in render.project("a", "a", False)


def test_each_system_has_its_own_link_flags():
    assert compiling._link_flags("darwin")[-2:] == ["-undefined", "dynamic_lookup"]
    assert not any(flag.startswith("-l:") for flag in compiling._link_flags("win32"))


def test_without_nvcc_nothing_is_compiled(tmp_path, generate, monkeypatch):
    monkeypatch.setenv("NVCC", "no-such-nvcc")
    for name in ("op.cc", "op.cu"):
        (tmp_path / name).touch()
    status, text = generate("op.cc", "op.cu")
    assert status == 2 and "pip install nvidia-cuda-nvcc" in text and "Compiling" not in text


@pytest.mark.skipif(not cuda.find(), reason="there is no nvcc")
def test_the_examples_cuda_kernel_compiles_and_registers(tmp_path, generate):
    (tmp_path / "check.cc").write_text("#if !GOOGLE_CUDA\n#error\n#endif\n#include <cuda.h>\n")
    sources = map(str, sorted((ROOT / "examples/custom_op").glob("running_max.c*")))
    status, text = generate(*sources, "check.cc")
    assert status == 0, text
    shown = python("-m", "tfops", "show", "Example>RunningMax", "--ops", tmp_path / "out é")
    assert "CPU, GPU" in shown.stdout, shown.stderr
