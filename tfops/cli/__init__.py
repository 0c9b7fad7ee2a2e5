"""The `tfops` command. Names load on first use, so `--help` does not wait for TensorFlow."""

import argparse
import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

import tfops
from tfops.cli import printing, quiet

# Each module has a docstring for its help, `add_arguments(parser)`, and `run(args) -> exit status`.
_COMMANDS = {
    "compare": ("tfops.cli.compare", "search for inputs on which two models differ"),
    "generate": ("tfops.codegen.command", "write typed bindings for TensorFlow's ops, or your own"),
    "inspect": ("tfops.cli.inspect", "show a model's inputs, outputs and symbolic shapes"),
    "optimize": ("tfops.cli.optimize", "freeze and simplify a model, and check the result"),
    "run": ("tfops.cli.run", "run a model once, and record its results"),
    "show": ("tfops.cli.show", "describe an op and its binding, or search for one"),
    "source": ("tfops.cli.source", "write a model as a Python package"),
    "verify": ("tfops.cli.verify", "run the bindings against TensorFlow's own results"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 done, 1 a check failed, 2 bad usage or input, 130 Ctrl-C."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="tfops", description="Typed graph-builder bindings for TensorFlow."
    )
    parser.add_argument("--version", action="version", version=f"tfops {tfops.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(argv[:1]).command
    prog = f"tfops {command}"
    atexit.register(gc.freeze)  # or Python would search all of TensorFlow for garbage as it exits
    try:
        with quiet.log_held_back():
            status = _run(command, argv)
        if sys.stdout is not None:
            sys.stdout.flush()
    except KeyboardInterrupt:
        print(f"{prog}: interrupted", file=sys.stderr)
        return 130
    except OSError as error:  # the commands report any other file's themselves
        print(f"{prog}: error: cannot write the output: {error.strerror}", file=sys.stderr)
        # Or else Python would try again as it exits, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    return status


def parser_of(command: str) -> argparse.ArgumentParser:
    module = importlib.import_module(_COMMANDS[command][0])
    parser = argparse.ArgumentParser(prog=f"tfops {command}", description=module.__doc__)
    module.add_arguments(parser)
    return parser


def _run(command: str, argv: Sequence[str]) -> int:
    parser = parser_of(command)
    args = parser.parse_intermixed_args(argv[1:], argparse.Namespace(argv=argv, parser=parser))
    device = vars(args).get("device") or ("any" if command == "run" else "cpu")
    if device.lower() == "cpu" and "tensorflow" not in sys.modules:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # CUDA takes memory as soon as it is started
    try:
        with printing.warnings_as(parser.prog):
            return int(importlib.import_module(_COMMANDS[command][0]).run(args))
    except BrokenPipeError:
        raise
    except (tfops.Error, OSError) as error:
        printing.show_error(parser.prog, error)
        return 1 if isinstance(error, tfops.ConversionError) else 2
