"""`for_tflite`, in `translating`, and its rules for each family of ops."""
