"""`inspect`: `surveying` a `part` of a model gives its `summary`."""
