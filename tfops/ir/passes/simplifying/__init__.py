"""`simplify`, in `pipeline`, and its steps."""
