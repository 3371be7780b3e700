"""On several CPU devices. JAX can't be forked, so it runs in processes of its own."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np

from harness import PATIENCE, free_port, succeed, valid_ids

PROGRAM = Path(__file__).with_name("trainers") / "with_jax.py"


def variables(daemon, devices):
    flags = f"--xla_force_host_platform_device_count={devices}"
    return {"SHARDFEED_SERVER": daemon.address, "JAX_PLATFORMS": "cpu", "XLA_FLAGS": flags}


def serve(lab, shards):
    with h5py.File(lab.folder / "text.h5", "w") as file:
        tokens = file.create_dataset("t", 21, h5py.vlen_dtype("int64"))
        for i in range(21):
            tokens[i] = np.arange(1, 2 + i % 5)
        file["large"] = np.full(21, 2**40)
    return lab.serve(config=f'[dataset.default]\nfiles = ["{shards}"]\n[dataset.text]\nfiles = ["text.h5"]')


def test_one_process_with_four_devices(lab, shards):
    assert succeed(sys.executable, PROGRAM, env=variables(serve(lab, shards), 4)) == "done\n"


def test_two_processes_make_global_arrays_of_each_sample_once(lab, shards):
    daemon, address = serve(lab, shards), f"127.0.0.1:{free_port()}"
    processes = [
        lab.start([sys.executable, PROGRAM, address, str(number)], variables(daemon, 2), subprocess.STDOUT)
        for number in range(2)
    ]
    said = [process.communicate(timeout=2 * PATIENCE)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], said
    first, second = (json.loads(text.splitlines()[-1]) for text in said)
    assert first["by_rows"] == second["by_rows"]
    assert sorted(first["by_rows"]) == list(range(1000))
    assert first["by_model"] == second["by_model"] == valid_ids(daemon.pull(batch_size=96))
    assert [first["plain"], second["plain"]] == [[0, 2], [1, 2]]
