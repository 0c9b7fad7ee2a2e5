"""`for_cpu`, in `translating`, with its parts for cuDNN's ops and for convolutions."""
