"""Finds nvcc, and the headers and the runtime that come with it."""

import dataclasses
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from .flags import words

HOW_TO_GET = (
    "install the CUDA Toolkit, conda-forge's cuda-nvcc, or `pip install nvidia-cuda-nvcc "
    "nvidia-cuda-cccl`; or name it in the variable NVCC"
)


@dataclasses.dataclass(frozen=True)
class Toolkit:
    compiler: list[str]
    host_flags: list[str]  # for the C++ files, which may use CUDA's headers too
    link_flags: list[str]


def find() -> Toolkit | None:
    given = words("NVCC")
    from_pip = [*map(str, Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/nvcc*"))]
    if not (nvcc := next(filter(None, map(shutil.which, given[:1] or ["nvcc", *from_pip])), None)):
        return None
    # It knows where the rest of its toolkit is, which differs with how that was installed.
    done = subprocess.run(
        [nvcc, *given[1:], "--dryrun", "-c", "any.cu"], capture_output=True, errors="replace"
    )

    def setting(name: str) -> list[str]:
        lines = re.findall(rf"^#\$ \w*{name}=(.*)", done.stderr.replace("\\", "/"), re.MULTILINE)
        return shlex.split(" ".join(lines))

    beside = f"-L{Path(nvcc).parent.parent / 'lib'}"  # where pip puts the runtime
    libraries = [*setting("LIBRARIES"), beside, "-lcudart_static"]
    return Toolkit([nvcc, *given[1:]], setting("INCLUDES"), libraries)
