"""The `tfops` command. It only picks a subcommand, so `--help` does not wait for TensorFlow."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

import tfops
from tfops import autograph
from tfops.cli import quiet

# Each module has `main(argv, prog) -> exit status`.
_COMMANDS = {
    "compare": ("tfops.cli.compare", "search for inputs on which two models differ"),
    "generate": ("tfops.codegen.command", "write typed bindings for TensorFlow's ops, or your own"),
    "inspect": ("tfops.cli.inspect.command", "show a model's inputs, outputs and symbolic shapes"),
    "optimize": ("tfops.cli.optimize", "freeze and simplify a model, and check the result"),
    "run": ("tfops.cli.run", "run a model once, and record its results"),
    "show": ("tfops.cli.show", "describe an op and its binding, or search for one"),
    "source": ("tfops.cli.source", "write a model as a Python package"),
    "verify": ("tfops.cli.verify", "run the bindings against TensorFlow's own results"),
}


@autograph.leave_alone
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
    try:
        with quiet.log_held_back():
            status = int(importlib.import_module(_COMMANDS[command][0]).main(argv[1:], prog=prog))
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
