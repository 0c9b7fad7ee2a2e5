"""A model as Python: a `package`, its functions' `bodies`, and the `text` that they are made of."""
