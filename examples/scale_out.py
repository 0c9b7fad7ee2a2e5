"""Trains on two devices, then as two worker processes, and compares the weights with one's."""

import json
import os
import signal
import subprocess
import sys
from typing import Any

import keras
import loopback
import network
import numpy as np
import tensorflow as tf

import tfops
from tfops import ops

STEPS, TIME_LIMIT = 5, 300
WORKERS = ["127.0.0.1:2222", "127.0.0.1:2223"]  # free, since the network is this program's own


def train(strategy: Any) -> list[float]:
    with strategy.scope():
        weights, optimizer = network.make_weights(), keras.optimizers.SGD(0.5, momentum=0.5)
        optimizer.build(weights)

    def step(images: network.Tensor, wanted: network.Tensor) -> None:
        replica = tf.distribute.get_replica_context()
        share = slice(replica.replica_id_in_sync_group, None, replica.num_replicas_in_sync)
        with tf.GradientTape() as tape:  # the optimiser adds up the replicas' gradients
            loss = network.loss(weights, images[share], wanted[share]) / share.step
        optimizer.apply(tape.gradient(loss, weights), weights)

    everywhere = tf.function(lambda *batch: strategy.run(step, batch))
    for index in range(STEPS):
        everywhere(*network.batch(index))
    return [float(value) for weight in weights for value in weight.numpy().flat]


def as_workers() -> list[list[float]]:
    workers = []
    try:
        for index in range(len(WORKERS)):
            config = {"cluster": {"worker": WORKERS}, "task": {"type": "worker", "index": index}}
            environment = {**os.environ, "TF_CONFIG": json.dumps(config)}
            command = [sys.executable, __file__, "worker"]
            workers.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
        return [json.loads(worker.communicate(timeout=TIME_LIMIT)[0]) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


def on_a_server() -> float:
    """The variable lives on the server, so a second session finds it."""
    server = tf.distribute.Server({"worker": WORKERS[:1]})
    with tf.Graph().as_default() as graph:
        weight = tf.Variable([1.0, 2.0])
        total = ops.sum(ops.risc_mul(weight, weight), 0)
    with tfops.Session(graph, target=server.target) as session:
        session.run(weight.initializer)
    with tfops.Session(graph, target=server.target, device="cpu") as session:
        return float(session.run(total))


def main() -> int:
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    alone = np.array(train(tf.distribute.get_strategy()))
    found = {
        "two devices": train(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])),
        "two workers": as_workers(),
    }
    errors = {where: np.abs(weights - alone).max() for where, weights in found.items()}
    for where, error in errors.items():
        print(
            f"On {where}, the weights differ by {error:.1e}; the largest is {abs(alone).max():.2f}"
        )
    print(f"The server computed {(total := on_a_server())}")
    return 0 if max(errors.values()) < 1e-5 and total == 5 else 1


if __name__ == "__main__":
    loopback.enter()
    signal.alarm(TIME_LIMIT)  # which also ends a worker whose parent has died
    if sys.argv[1:] == ["worker"]:
        print(train(tf.distribute.MultiWorkerMirroredStrategy()))
    else:
        sys.exit(main())
