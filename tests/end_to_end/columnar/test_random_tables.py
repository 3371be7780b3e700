"""Seeded random tables, written by pyarrow in every way that it can, against the values that were written."""

import itertools
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import types

from harness import valid_ids
from pyarrow_values import assert_equals_pyarrow, columns_of, field_table, is_list

LEAVES = [
    *map(pa.type_for_alias, ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]),
    *map(pa.type_for_alias, ["float32", "float64", "string", "large_string", "binary", "date32", "time64[us]"]),
    *(pa.timestamp("ms", "UTC"), pa.duration("ns"), pa.decimal128(9, 2), pa.decimal128(30, 5), pa.binary(3)),
]
LETTERS = list('ab "\\\n\t\x01é雪😀')


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_type(rng, depth=0):
    choice = rng.integers(11 if depth < 3 else 4)
    if choice < 4:
        return pick(rng, LEAVES)
    item = random_type(rng, depth + 1)
    if choice < 9:
        return [pa.list_(item), pa.list_(item), pa.large_list(item), pa.list_(item, 2), pa.list_(item, 3)][choice - 4]
    return pa.struct({"p": item, "q q": random_type(rng, depth + 1)}) if choice == 9 else pa.map_(pa.string(), item)


def has_fixed_list(kind):
    return types.is_fixed_size_list(kind) or any(has_fixed_list(kind.field(i).type) for i in range(kind.num_fields))


def random_value(rng, kind, nulls):
    if rng.random() < nulls and not has_fixed_list(kind):  # pyarrow can't read those back from Parquet.
        return None
    if types.is_map(kind):
        return [(f"k{i}", random_value(rng, kind.item_type, nulls)) for i in range(rng.integers(3))]
    if is_list(kind):
        count = kind.list_size if types.is_fixed_size_list(kind) else rng.integers(5)
        return [random_value(rng, kind.value_type, nulls) for _ in range(count)]
    if types.is_struct(kind):
        return {field.name: random_value(rng, field.type, nulls) for field in kind}
    if types.is_decimal(kind):
        return Decimal(int(rng.integers(-(10**9) + 1, 10**9))).scaleb(-kind.scale)
    if types.is_floating(kind):
        return pick(rng, [rng.normal() * 10.0 ** rng.integers(-9, 30), 3.0, -0.0, np.nan, np.inf])
    if types.is_integer(kind):
        limits = np.iinfo(kind.to_pandas_dtype())
        return int(rng.integers(limits.min, limits.max, dtype=limits.dtype, endpoint=True))
    if types.is_temporal(kind):
        return int(rng.integers(10**5))
    if types.is_boolean(kind):
        return bool(rng.integers(2))
    if "string" in str(kind):
        return "".join(pick(rng, LETTERS) for _ in range(rng.integers(6)))
    return rng.bytes(3 if types.is_fixed_size_binary(kind) else int(rng.integers(6)))


def write_parquet(rng, table, path):
    options = {
        "compression": pick(rng, ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]),
        "data_page_version": pick(rng, ["1.0", "2.0"]),
        "data_page_size": pick(rng, [64, 2**20]),
        "write_batch_size": 8,
        "write_page_index": pick(rng, [False, True]),
        "write_page_checksum": pick(rng, [False, True]),
        "use_dictionary": pick(rng, [False, True]),
    }
    if not options["use_dictionary"]:
        ways = {"int64": ["DELTA_BINARY_PACKED"], "double": ["BYTE_STREAM_SPLIT"], "bool": ["RLE"]}
        ways["string"] = ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"]
        options["column_encoding"] = {f.name: pick(rng, ways[str(f.type)]) for f in table.schema if str(f.type) in ways}
    with pq.ParquetWriter(path, table.schema, **options) as writer:
        for batch in uneven_batches(rng, table):
            writer.write_batch(batch)


def write_arrow(rng, table, path):
    options = pa.ipc.IpcWriteOptions(compression=pick(rng, [None, "lz4", "zstd"]))
    with pick(rng, [pa.ipc.new_file, pa.ipc.new_stream])(path, table.schema, options=options) as writer:
        for batch in uneven_batches(rng, table):
            writer.write_batch(batch)


def uneven_batches(rng, table):
    bounds = [0, *sorted(rng.integers(0, len(table) + 1, 3)), len(table)]
    return [batch for first, end in itertools.pairwise(bounds) for batch in table[first:end].to_batches()]


@pytest.mark.parametrize("seed", range(12))
def test_a_shuffled_epoch_has_pyarrows_values(lab, seed):
    rng = np.random.default_rng(seed)
    kinds = [*(random_type(rng) for _ in range(24)), *map(pa.type_for_alias, ["int64", "double", "bool", "string"])]
    tables = []
    for number, rows in enumerate([40, 0, 1, 70]):
        nulls = pick(rng, [0, 0.15])
        columns = {
            f"c{i}": pa.array([random_value(rng, k, nulls) for _ in range(rows)], k) for i, k in enumerate(kinds)
        }
        columns["coded"] = columns[f"c{len(kinds) - 1}"].dictionary_encode()
        table = pa.table({name: columns[name] for name in rng.permutation(list(columns))})
        ending, write = [("parquet", write_parquet), ("arrow", write_arrow)][seed % 2]
        write(rng, table, lab.folder / f"part-{number}.{ending}")
        tables.append(pa.table(columns))
    columns = columns_of(pa.concat_tables(tables))
    fields = "".join(field_table(f"f{i}", name, values.type) for i, (name, values) in enumerate(columns))
    daemon = lab.serve(config=f'[dataset.default]\nfiles = "part-*"\n{fields}')

    batches = daemon.pull(batch_size=16, shuffle_bytes="16K", seed=seed)
    assert sorted(valid_ids(batches)) == list(range(111))
    for batch in batches:
        for i, (_, values) in enumerate(columns):
            assert_equals_pyarrow(batch, f"f{i}", [values[sample] for sample in batch.ids], values.type)
