"""Arrays, signals, and ragged and sparse tensors."""

import numpy as np

from tfops.schema.requirements.language import Table, at_least, must, one_element, rank, typed

TABLE: Table = {
    "GatherV2": [
        must(
            "batch_dims",
            "be at most the rank of 'params'",
            lambda batch_dims, rank_of_params: batch_dims <= rank_of_params,
        ),
        must(
            "batch_dims",
            "be at most the rank of 'indices'",
            lambda batch_dims, rank_of_indices: batch_dims <= rank_of_indices,
        ),
    ],
    "SplitV": [rank("size_splits", 1)],
    "RandomIndexShuffle": [
        must("rounds", "be positive and even", lambda rounds: rounds > 0 and rounds % 2 == 0)
    ],
    "RFFT RFFT2D RFFT3D IRFFT IRFFT2D IRFFT3D": [
        must(
            "fft_length",
            "be positive, unless the input is empty",
            lambda fft_length, sizes_of_input: 0 in sizes_of_input or (fft_length > 0).all(),
        )
    ],
    "AudioMicrofrontend": [
        at_least("sample_rate window_step num_channels frame_stride", 1),
        must("out_scale", "not be 0", lambda out_scale: out_scale != 0),
    ],
    "RaggedCross": [
        typed("ragged_row_splits", "out_row_splits_type"),
        must(
            "sparse_indices",
            "have a row of two for each of the 'sparse_values'",
            lambda shape_of_sparse_indices, shape_of_sparse_values: (
                shape_of_sparse_indices == (*shape_of_sparse_values, 2)
            ),
        ),
    ],
    "RaggedGather": [
        must(
            "OUTPUT_RAGGED_RANK",
            "be the number of 'params_nested_splits' plus the rank of 'indices', less 1",
            lambda OUTPUT_RAGGED_RANK, count_of_params_nested_splits, rank_of_indices: (
                count_of_params_nested_splits + rank_of_indices - 1 == OUTPUT_RAGGED_RANK
            ),
        )
    ],
    "RaggedTensorToTensor": [at_least("row_partition_tensors", 0)],
    "RaggedTensorToVariantGradient": [rank("dense_values_shape", 1)],
    "SparseCrossHashed": [one_element("num_buckets strong_hash")],
    "SparseMatrixSparseCholesky": [
        must(
            "permutation",
            "hold each row's number once",
            lambda permutation: (
                not permutation.ndim or (np.sort(permutation) == range(permutation.shape[-1])).all()
            ),
        )
    ],
}
