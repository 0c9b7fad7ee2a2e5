"""The commands' page, made from their parsers. `python -m tests.command_reference` writes it."""

import argparse

from tests.support import ROOT
from tfops import cli

PAGE = ROOT / "docs/commands.md"
HEAD = """\
# Commands

This page is made from the commands' parsers by `python -m tests.command_reference`.

The exit status is 0 when done, 1 if a check failed, 2 for bad usage or input, and 130 after Ctrl-C.
Long work shows its progress on standard error. `tfops --version` prints the version.

Each command but `generate` only calls [the library](api.md), which gives the same result with the
same protection. Where a command's message names a flag, the library's names an argument.
"""
IN_PYTHON = {
    "compare": "`tfops.compare`",
    "inspect": "`tfops.inspect`, or `Model.inspect`",
    "optimize": "`tfops.optimize`, `Model.optimize` or `Model.to_tflite`",
    "run": "`Model.record`, `Model.profile` and `Model.check_finite`",
    "show": "`tfops.describe_op` and `tfops.find_ops`",
    "source": "`Model.to_source`",
    "verify": "`testing.verify`",
}


def _row(action):
    value = (
        "{" + ",".join(action.choices) + "}"
        if action.choices
        else action.metavar or action.dest.upper()
    )
    value = {0: "", "?": f"[{value}]", "*": f"[{value} ...]"}.get(action.nargs, value)
    notes = [action.help or ""]
    notes += ["(required)"] if action.required and action.option_strings else []
    notes += ["(may be repeated)"] if isinstance(action, argparse._AppendAction) else []
    return f"| `{' '.join([*action.option_strings, value]).strip()}` | {' '.join(notes).strip()} |"


def text():
    parts = [HEAD]
    for command in cli._COMMANDS:
        parser = cli.parser_of(command)
        about = " ".join(parser.description.split())
        about += f" In Python it is {IN_PYTHON[command]}." if command in IN_PYTHON else ""
        rows = [_row(action) for action in parser._actions if action.dest != "help"]
        parts.append(
            "\n".join(
                [
                    f"## tfops {command}\n",
                    f"{about}\n",
                    "| Argument | Meaning |",
                    "|---|---|",
                    *rows,
                    "",
                ]
            )
        )
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
