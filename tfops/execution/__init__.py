"""Runs a model behind one interface, the `backend`, on `inputs` that are given or drawn."""
