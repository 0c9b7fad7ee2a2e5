"""`for_cpu`, in `translating`, and its translation of cuDNN's ops."""
