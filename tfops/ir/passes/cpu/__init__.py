"""`for_cpu`, in `translating`, with the `obstacles` that it removes."""
