"""What `Model` and the commands offer. Each tool takes a model, and returns data."""
