"""`planning` gives each signature a `generator`, which draws `families` of values at `sizes`."""
