"""Ops of neural networks."""

import tensorflow as tf

from tfops.verify.recipes.language import (
    given,
    input_of,
    made,
    rand,
)

IMAGE, VOLUME = rand(1, 4, 4, 2), rand(1, 4, 4, 4, 2)
SIGNED = rand(3, 3, low=-2, high=7)

given("@nn", features=SIGNED, bias=rand(3), k=2, n=1, targets=[0, 2, 1])
given("SparseSoftmaxCrossEntropyWithLogits", labels=[0, 2, 1])
given("ApproxTopK", portable=False)
given("TopKV2", fixed=["sorted"])  # unsorted, the order is each device's own
given("DataFormatDimMap DataFormatVecPermute", x=[3, 1, 0, 2], dst_format="NCWH")
given(
    "LRN*", input=IMAGE, input_grads=IMAGE, input_image=IMAGE, output_image=IMAGE, depth_radius=1,
    bias=2.0,
)

# With these sizes SAME and VALID give the same shapes, so one gradient fits both.
given(
    "*Pool *Pool[A-Z3]* *Conv *Conv[23]* Dilation2D*", input=IMAGE, value=IMAGE, orig_input=IMAGE,
    filter=rand(2, 2, 2, 2), ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], rates=[1] * 4,
    grad=rand(1, 2, 2, 2), out_backprop=rand(1, 2, 2, 2), orig_input_shape=[1, 4, 4, 2],
    input_sizes=[1, 4, 4, 2], filter_sizes=[2, 2, 2, 2], orig_output=rand(1, 2, 2, 2),
    paddings=[[0, 0], [1, 1], [1, 1], [0, 0]], size=[6, 6],
)
given(
    "*Pool3D* Conv3D*", input=VOLUME, orig_input=VOLUME, filter=rand(2, 2, 2, 2, 2),
    ksize=[1, 2, 2, 2, 1], strides=[1, 2, 2, 2, 1], grad=rand(1, 2, 2, 2, 2),
    out_backprop=rand(1, 2, 2, 2, 2), orig_input_shape=[1, 4, 4, 4, 2], input_sizes=[1, 4, 4, 4, 2],
    filter_sizes=[2] * 5, orig_output=rand(1, 2, 2, 2, 2),
)
given("MaxPoolGradGrad*", grad=IMAGE)
given("MaxPool3DGradGrad", grad=VOLUME)
given("MaxPool*Grad*", portable=False)  # `orig_output` is not the input's true maximum
given("MaxPoolGradWithArgmax", argmax=made("MaxPoolWithArgmax", 1))
given("Dilation2D*", filter=rand(2, 2, 2))
given("Depthwise*", input=IMAGE, filter=rand(2, 2, 2, 1), filter_sizes=[2, 2, 2, 1])
given(
    "Fractional*", pooling_ratio=[1.0, 2.0, 2.0, 1.0], orig_input_tensor_shape=[1, 4, 4, 2],
    row_pooling_sequence=[0, 2, 4], col_pooling_sequence=[0, 2, 4],
)
given(
    "FractionalMaxPoolGrad", orig_input=[[[[1]] * 4] * 4], orig_output=[[[[1]] * 2] * 2],
    out_backprop=rand(1, 2, 2, 1),
)

CHANNELS = ["scale", "offset", "mean", "variance", *(f"reserve_space_{n}" for n in (1, 2, 3))]
given(
    "FusedBatchNorm*", x=IMAGE, y_backprop=IMAGE, U=tf.float32, **dict.fromkeys(CHANNELS, rand(2)),
)
given("FusedBatchNorm*", unset=CHANNELS[4:] + [f"reserve_space_{n}" for n in (4, 5)])
# What a reserve space holds is each device's own, so it comes from the forward op on the same x.
for version, count in [("", 2), ("V2", 2), ("V3", 3)]:
    forward = f"FusedBatchNorm{version}"
    given(
        f"FusedBatchNormGrad{version}", x=input_of(forward, "x"), scale=input_of(forward, "scale"),
        fixed=["is_training", "epsilon"],
        **{f"reserve_space_{n + 1}": made(forward, n + 3) for n in range(count)},
    )

given(
    "@ctc", inputs=rand(4, 1, 3), sequence_length=[4], labels_indices=[[0, 0], [0, 1]],
    labels_values=[0, 1],
)

# Cells of 2 units, on a batch of 1 with 3 features; the block forms take 2 steps.
STATES = ["i", "cs", "f", "o", "ci", "co", "h", "cs_grad", "h_grad", "r", "u", "c", "d_h"]
given(
    "@rnn", x=rand(1, 3), cs_prev=rand(1, 2), h_prev=rand(1, 2), w=rand(5, 8), b=rand(8),
    wci=rand(2), wcf=rand(2), wco=rand(2), w_ru=rand(5, 4), w_c=rand(5, 2), b_ru=rand(4),
    b_c=rand(2), **dict.fromkeys(STATES, rand(1, 2)),
)
given("BlockLSTM*", seq_len_max=2, x=rand(2, 1, 3), **dict.fromkeys(STATES, rand(2, 1, 2)))
