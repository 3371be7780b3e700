"""with_jax.py [COORDINATOR PROCESS]"""

import json
import sys

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import shardfeed

KEYS = {"batch_size": 96, "valid_mask": True, "sample_ids": True}


def sharding(shape, *spec):
    return NamedSharding(Mesh(np.array(jax.devices()).reshape(shape), ("a", "b")), PartitionSpec(*spec))


def seen(loader, layout):
    """The ids of all ranks, through a function that is compiled once."""
    traces, ids = [], []

    def step(batch):
        traces.append(type(batch))
        is_right = (batch["x"] == batch["sample_ids"][:, None] * np.arange(1, 65)).all()
        return batch["sample_ids"], batch["valid_mask"], is_right

    step = jax.jit(step, out_shardings=NamedSharding(layout.mesh, PartitionSpec()))
    for batch in loader:
        assert batch["x"].sharding.is_equivalent_to(layout, 2)
        assert len(batch.ids) == len(batch.seeds) == 96
        own, is_valid, is_right = map(np.asarray, step(batch))
        assert is_right
        ids += own[is_valid].tolist()
    assert traces == [shardfeed.Batch]
    return ids


def alone():
    plain = next(iter(shardfeed.Loader()))
    doubled = jax.tree_util.tree_map(lambda values: 2 * values, plain)
    assert type(doubled) is shardfeed.Batch
    assert np.array_equal(doubled["x"], 2 * plain["x"])

    expected = [int(i) for batch in shardfeed.Loader(batch_size=96) for i in batch.ids]
    assert seen(shardfeed.jax.Loader(**KEYS), sharding((4, 1), "a")) == expected
    for layout in (sharding((2, 2), "a", "b"), sharding((2, 2), ("a", "b")), sharding((2, 2))):
        first, resumed = (shardfeed.jax.Loader(sharding=layout, **KEYS) for _ in range(2))
        next(iter(first))
        resumed.load_state_dict(first.state_dict())
        assert seen(resumed, layout) == expected[96:]

    (last,) = shardfeed.jax.Loader("text", fields=["t"], batch_size=24, labels=True, sources=True)
    assert (last.valid, len(last["source_file"])) == (21, 24)
    assert (np.asarray(last["labels"])[21:] == -100).all()
    packed = list(shardfeed.jax.Loader("text", fields=["t"], pack=8, batch_size=4))
    assert {batch["t"].shape for batch in packed} == {(4, 8)}
    assert sum(int((batch["segment_ids"] > 0).sum()) for batch in packed) == sum(1 + i % 5 for i in range(21))
    halves = next(iter(shardfeed.jax.Loader(cast={"y": "bfloat16"}, shuffle=False)))["y"]
    assert (halves.dtype, halves[:3].tolist()) == (jax.numpy.bfloat16, [0, 1, 2])

    with pytest.raises(shardfeed.OutOfRangeError, match="jax_enable_x64"):
        next(iter(shardfeed.jax.Loader("text", fields=["large"])))
    for options, text in [({"batch_size": 6}, "4 ways"), ({"max_tokens": 9}, "no global"), ({"rank": 0}, "leave rank")]:
        with pytest.raises(shardfeed.InvalidArgumentError, match=text):
            shardfeed.jax.Loader(**options)
    print("done")


def together(address, number):
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(address, 2, number, coordinator_bind_address=address)
    plain = shardfeed.Loader()
    result = {"plain": [plain.rank, plain.world_size]}
    for name, layout in {"by_rows": sharding((2, 2), "a", "b"), "by_model": sharding((2, 2), "b", "a")}.items():
        result[name] = seen(shardfeed.jax.Loader(sharding=layout, **KEYS), layout)
    with pytest.raises(shardfeed.InvalidArgumentError, match="a width of its own"):
        next(iter(shardfeed.jax.Loader("text", fields=["t"])))
    jax.distributed.shutdown()
    print(json.dumps(result))


together(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else alone()
