"""What stops the generator, and how users' text is shown."""


class GeneratorError(Exception):
    """The definitions or the output folder cannot be used; the message says why."""


def printable(text: str) -> str:
    """With Python's escapes for whatever a terminal would obey, or an editor would hide."""
    if text.isprintable():  # as nearly every docstring is
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
