"""Trains the network in both styles, then resumes each in a new process from its checkpoint."""

import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import network
import tensorflow as tf

import tfops

STEPS, RESUMED_STEPS = 60, 3


def in_a_graph(checkpoint: str, resume: bool) -> list[float]:
    with tf.Graph().as_default() as graph:
        images = tfops.placeholder(tfops.float32, ["batch", 1, 6, 6])
        wanted = tfops.placeholder(tfops.float32, ["batch", 1, 12, 12])
        loss = network.loss(network.make_weights(), images, wanted)
        with tf.control_dependencies([loss]):
            update = tf.compat.v1.train.AdamOptimizer(0.03).minimize(loss)
        initialise, saver = tf.compat.v1.global_variables_initializer(), tf.compat.v1.train.Saver()

    losses = []
    with graph.as_default(), tfops.Session(graph) as session:  # a Saver needs the former
        if resume:
            saver.restore(session, checkpoint)
        else:
            session.run(initialise)
        for step in range(STEPS * resume, STEPS + RESUMED_STEPS):
            if step == STEPS and not resume:
                saver.save(session, checkpoint)
            feeds = dict(zip([images, wanted], network.batch(step), strict=True))
            losses.append(float(session.run([loss, update], feeds)[0]))
    return losses


def in_a_function(checkpoint: str, resume: bool) -> list[float]:
    weights, optimizer = network.make_weights(), keras.optimizers.Adam(0.03)
    optimizer.build(weights)
    state = tf.train.Checkpoint(weights=weights, optimizer=optimizer.variables)

    def train(images: network.Tensor, wanted: network.Tensor) -> network.Tensor:
        with tf.GradientTape() as tape:
            loss = network.loss(weights, images, wanted)
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    traced, losses = tf.function(train), []
    if resume:
        state.read(checkpoint).assert_consumed()
    for step in range(STEPS * resume, STEPS + RESUMED_STEPS):
        if step == STEPS and not resume:
            state.write(checkpoint)
        losses.append(float(traced(*network.batch(step))))
    return losses


def main(folder: Path, resume: bool) -> int:
    runs = {
        style: style(str(folder / style.__name__), resume) for style in (in_a_graph, in_a_function)
    }
    ends = " ".join(f"{loss:.6f}" for losses in runs.values() for loss in losses[-RESUMED_STEPS:])
    if resume:
        print(ends)
        return 0
    for style, losses in runs.items():
        print(f"{style.__name__}: the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}")
    resumed = subprocess.check_output([sys.executable, __file__, folder], text=True).strip()
    print(f"The last losses: {ends}\nAfter resuming:  {resumed}")
    return 0 if resumed == ends and all(run[-1] < run[0] / 10 for run in runs.values()) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch), resume=bool(sys.argv[1:])))
