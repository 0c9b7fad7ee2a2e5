"""Passes that join, move and cancel transposes and reshapes."""
