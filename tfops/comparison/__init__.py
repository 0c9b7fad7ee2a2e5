"""`compare`: after `pairing` and `planning`, a `search` of each signature, and a `report`."""
