"""What the generated bindings run on. `build` takes each call through these modules:

`checker` sorts its `operands`, settles their dtypes by `inference`, and checks its `attrs`. Then
`nodes` adds it to a graph or `eager` runs it, unless `guards` refuse it or a `lowering` takes over.
An `inst` reads the result through one of the `views`, and `session` runs graphs.
"""
