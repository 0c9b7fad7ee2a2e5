"""Calls a model on tensors. Its `state` is eager tensors, which its `functions` capture."""
