"""A model as one graph (`assembly`), and `saving` it at the `places` where nothing is lost."""
