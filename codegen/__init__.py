"""The generator: op definitions in, a typed Python package out.

`registry` reads the definitions, `model` takes every decision about names and types, `render`
fills the templates, and `output` writes the files or compares them with what is there.
"""
