"""An `inst` reads one op through one of the `views`. `wrapping` makes one of an existing node.

One with a single output has that tensor's `operators`, and an elementwise `equality`.
"""
