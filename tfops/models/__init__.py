"""What a model is (`data`), the changes to one, and `reading` and `writing` its files."""
