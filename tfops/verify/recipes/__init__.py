"""Inputs and short programs for the stock ops. `language` says how to read them."""

# isort: off
from tfops.verify.recipes.language import recipe_for

# Later recipes override earlier ones, so the general ones come first.
from tfops.verify.recipes import common, tensors, networks, quantized, sparse, text
from tfops.verify.recipes import media, state, containers, files, datasets, functions

__all__ = [
    "common", "containers", "datasets", "files", "functions", "media", "networks", "quantized",
    "recipe_for", "sparse", "state", "tensors", "text",
]  # fmt: skip
