"""What the generated bindings run on. A call goes through these modules in order:

`operands` sorts the arguments, `inference` settles their dtypes, `attrs` checks the attrs,
and `build` runs the op or adds its node through `internals`, or hands it to its `lowering`.
`inst` reads the result back, and `session` runs graphs.
"""
