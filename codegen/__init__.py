"""The generator: op definitions in, a typed Python package out.

`registry`, `own_ops` and `sources` read the definitions, `model` and `records` take every decision
about names and types, `render` fills the templates, and `output` writes the files or compares them
with what is there.
"""
