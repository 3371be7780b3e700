"""Feeds the consumer from a tf.data service on loopback, which has all rows decoded in its memory."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import consumer
from workloads import Data

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
import tensorflow as tf

service = tf.data.experimental.service


def columns_of(data: Data) -> dict[str, Any]:
    files = [h5py.File(path) for path in data.paths]
    if not data.is_ragged:
        return {name: tf.constant(np.concatenate([file[name][()] for file in files])) for name in files[0]}
    samples = [data.read(files[index // data.in_a_file], index) for index in range(data.samples)]
    rows = {name: [sample[name] for sample in samples] for name in samples[0]}
    return {
        name: tf.RaggedTensor.from_row_lengths(np.concatenate(each), [len(row) for row in each])
        for name, each in rows.items()
    }


def serve(data: Data) -> None:
    """Prints its address and the dataset's id, and ends with its standard input."""
    columns = columns_of(data)

    def gather(indexes: Any) -> dict[str, Any]:
        batch = {name: tf.gather(values, indexes) for name, values in columns.items()}
        return {name: values.to_tensor() for name, values in batch.items()} if data.is_ragged else batch

    order = tf.data.Dataset.range(data.samples).shuffle(data.samples).batch(data.batch_size).repeat()
    batches = order.map(gather, num_parallel_calls=tf.data.AUTOTUNE).prefetch(4)
    dispatcher = service.DispatchServer()
    worker = service.WorkerServer(service.WorkerConfig(dispatcher.target.partition("://")[2]))
    print(dispatcher.target, service.register_dataset(dispatcher.target, batches, None, "rows").numpy().decode())
    sys.stdout.flush()
    sys.stdin.read()
    del worker
    os._exit(0)


def main() -> None:
    parser = consumer.parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--serve", action="store_true")
    args = parser.parse_args()
    if args.serve:
        serve(Data(args.folder))
    command = [sys.executable, __file__, args.folder, "--serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        address, name = server.stdout.readline().split()
        batches = service.from_dataset_id(service.ShardingPolicy.OFF, address, name, max_outstanding_requests=8)
        # Tensor.numpy() would copy.
        consumer.consume(({name: InPlace(each) for name, each in batch.items()} for batch in batches.prefetch(4)), args)
    os._exit(0)


class InPlace:
    def __init__(self, tensor: Any) -> None:
        self.numpy = tensor._numpy


if __name__ == "__main__":
    main()
