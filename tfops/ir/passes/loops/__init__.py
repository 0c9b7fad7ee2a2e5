"""Passes that make loops faster. Each reads a While with `reading`, and builds it anew."""
