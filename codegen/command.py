"""Generate a typed package of functions, Insts and IR records."""

import argparse
import fnmatch
import functools
import keyword
import os
import re
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path

from tfops.schema.text import printable

from .errors import GeneratorError
from .writing import output

_CHECKOUT_PACKAGE = Path(__file__).resolve().parent.parent / "tfops"


def _path(text: str) -> Path:
    """A shell leaves the `~` in `--out=~/ops` as it is."""
    return Path(os.path.expanduser(text))


def _project_name(text: str) -> str:
    package = text.replace("-", "_")
    if not re.fullmatch(r"[A-Za-z]([\w-]*[^\W_])?", text, re.ASCII) or keyword.iskeyword(package):
        raise argparse.ArgumentTypeError(f"{text!r} cannot name a package; try one like my_ops")
    if package in (*sys.stdlib_module_names, "tfops", "tensorflow", "numpy"):
        raise argparse.ArgumentTypeError(f"{text!r} is the name of another package")
    return text


def main(argv: Sequence[str], prog: str) -> int:
    """Runs the generator and returns the exit status."""
    add_arguments(parser := argparse.ArgumentParser(prog=prog, description=__doc__))
    return run(parser.parse_intermixed_args(argv, argparse.Namespace(parser=parser)))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        type=_path,
        metavar="SOURCE",
        help="a C++ or CUDA file (.cc, .cpp, .cu), a compiled library (.so, .dylib, .dll) or an "
        "OpList (.pbtxt, .textproto, .txt, .pb, .json); with none, TensorFlow's ops and our own",
    )
    parser.add_argument("--out", type=_path, metavar="DIR", help="the package to write")
    parser.add_argument(
        "--project",
        type=_project_name,
        metavar="NAME",
        help="make DIR a project that pip installs, with the package NAME and its libraries in it",
    )
    for flag, name, role in [
        ("-I", "DIR", "a folder of headers"),
        ("-L", "DIR", "a folder of libraries"),
        ("-l", "NAME", "a library to link"),
    ]:
        parser.add_argument(
            flag, action="append", default=[], metavar=name, help=f"{role}; the package keeps it"
        )
    parser.add_argument("--api-def", type=_path, metavar="DIR", help="ApiDef files to document it")
    for flag, verb in [("--include", "take only"), ("--exclude", "leave out")]:
        parser.add_argument(
            flag, action="append", default=[], metavar="GLOB", help=f"{verb} ops with such names"
        )
    parser.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 if DIR is out of date"
    )
    parser.add_argument("--verbose", action="store_true", help="name the ops that are left out")


def run(args: argparse.Namespace) -> int:
    parser, prog = args.parser, args.parser.prog
    if args.out is None:
        # Only the plain run in a checkout may rewrite the committed bindings.
        if (
            args.sources
            or args.project
            or args.api_def
            or args.include
            or args.exclude
            or not _CHECKOUT_PACKAGE.is_dir()
        ):
            parser.error("the following arguments are required: --out")
        args.out = _CHECKOUT_PACKAGE / "ops"
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return _generate(args, prog, Path(scratch))
    except (GeneratorError, OSError) as error:
        _tell(f"{prog}: error: {error}")
        return 2


def _generate(args: argparse.Namespace, prog: str, scratch: Path) -> int:
    # Imported late, so that --help does not wait for TensorFlow and its log level is ours to set.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    from .reading import api_defs, compiling, flags, own_docs, own_ops, registry, sources
    from .writing import render

    @functools.cache  # so that each is said once
    def warn(message: str) -> None:
        _tell(f"{prog}: warning: {message}")

    def is_wanted(name: str) -> bool:
        included, excluded = (
            any(fnmatch.fnmatchcase(name, glob) for glob in globs)
            for globs in (args.include or ["*"], args.exclude)
        )
        return included and not excluded

    out: Path = args.out / args.project.replace("-", "_") if args.project else args.out
    cache: Path = args.out / compiling.CACHE
    carried: dict[str, bytes] = {}
    kept_flags: dict[str, str] = {}

    def locate(library: Path) -> str:
        """A project, and a package of C++ files, carry their libraries. Any other refers to it."""
        if args.project or library.parent == cache:
            name = output.LIBRARY_PREFIX + re.sub(r"[^\w.-]", "_", library.name)
            while name in carried:
                name = name.replace(".", "_.", 1)
            carried[name] = library.read_bytes()
            return name
        whole = library.parent.resolve() / library.name
        return Path(os.path.relpath(whole, out.resolve())).as_posix()

    if args.sources:
        code = [path for path in args.sources if path.suffix.lower() in compiling.EXTENSIONS]
        paths = [path for path in args.sources if path not in code]
        if code and args.check:  # which writes nothing
            kept, cache = cache, scratch / compiling.CACHE
            if kept.is_dir():
                shutil.copytree(kept, cache)
        if code:
            link = [*(f"-L{_path(x)}" for x in args.L), *(f"-l{x}" for x in args.l)]
            given = flags.Flags.given([f"-I{_path(x)}" for x in args.I], link)
            if (used := given.or_kept(out)) != given:
                print(printable(f"Using the flags that {out / flags.FILE} keeps"))
            paths.append(compiling.library(code, cache, used, warn))
            kept_flags = used.files(out)
        definitions, left_out = sources.read(paths, locate, is_wanted, warn)
    else:
        definitions, left_out = registry.read()
        definitions = [d for d in (*definitions, *own_ops.read()) if is_wanted(d.op_def.name)]
        definitions = own_docs.documented(definitions)
    if not definitions:
        raise GeneratorError("no op is left to generate: each is excluded, internal or removed")
    for glob in args.include:
        if not any(fnmatch.fnmatchcase(d.op_def.name, glob) for d in definitions):
            warn(f"--include {glob} adds no op")
    if args.api_def:
        api_defs.document(definitions, args.api_def, warn)
    files: dict[str, str | bytes] = {**render.package(definitions), **carried, **kept_flags}
    project = args.out / "pyproject.toml"
    settings = args.project and render.project(args.project, out.name, bool(carried))
    if settings and project.exists() and not output.is_generated(project):
        print(printable(f"{project} is yours, and is left as it is."))
        settings = None
    if args.check:
        drift = {out / name: state for name, state in output.drift(out, files).items()}
        if settings and not (project.exists() and project.read_text("utf-8") == settings):
            drift[project] = "changed" if project.exists() else "missing"
        for path, state in drift.items():
            print(f"{state}: {path}")
        print(f"{args.out} is {'out of' if drift else 'up to'} date ({len(definitions)} ops).")
        return 1 if drift else 0

    output.write(out, files)
    if settings:
        project.write_text(settings, "utf-8")
    for reason, names in left_out.items():
        if shown := [printable(name) for name in names if is_wanted(name)]:
            print(f"Left out {len(shown)}, {reason}{':' if args.verbose else '.'}")
            if args.verbose:
                print(textwrap.indent(textwrap.fill(" ".join(shown), 98), "  "))
    families = {definition.family for definition in definitions}
    print(f"Wrote {len(definitions)} ops in {len(families)} families to {out}.")
    return 0


def _tell(message: str) -> None:
    print(printable(message), file=sys.stderr)
