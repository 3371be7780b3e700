"""What a column should be served as, worked out from pyarrow's own values by the rules of docs/formats.md."""

import base64
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

NUMBER_DEFAULT, TEXT_DEFAULT = 1, "missing"


def read_table(path):
    if not path.name.endswith(".parquet"):
        is_file = path.read_bytes().startswith(b"ARROW1")
        return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(path).read_all()
    return pq.ParquetFile(path).read()


def plain(kind):
    if isinstance(kind, pa.BaseExtensionType):
        return plain(kind.storage_type)
    return plain(kind.value_type) if types.is_dictionary(kind) or types.is_run_end_encoded(kind) else kind


def is_list(kind):
    return isinstance(
        kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    ) and not types.is_map(kind)


def number_type(kind):
    if types.is_decimal(kind):
        return np.dtype("f8") if kind.precision <= 15 else None
    if types.is_temporal(kind):
        return None if types.is_interval(kind) else np.dtype(f"i{kind.byte_width}")
    return np.dtype(kind.to_pandas_dtype()) if types.is_primitive(kind) and not types.is_null(kind) else None


def tensor_form(kind):
    """The numbers' type and the sizes of their lists, with None for ragged ones; or None if it is served as text."""
    sizes = []
    while is_list(kind := plain(kind)):
        sizes.append(kind.list_size if types.is_fixed_size_list(kind) else None)
        kind = kind.value_type
    ragged = sizes.count(None)
    fits = ragged == 0 or (ragged == 1 and None in (sizes[0], sizes[-1])) or len(sizes) == 2
    return (number_type(kind), sizes) if number_type(kind) is not None and fits and 0 not in sizes else None


def to_python(scalar):
    if scalar is None or not scalar.is_valid:
        return None
    kind = scalar.type
    if plain(kind) != kind or types.is_union(kind):
        return to_python(scalar.value)
    if types.is_map(kind):
        pairs = [[to_python(pair[0]), to_python(pair[1])] for pair in scalar.values]
        return dict(pairs) if "string" in str(plain(kind.key_type)).split("<")[0] else pairs
    if types.is_struct(kind):
        return {field.name: to_python(scalar[i]) for i, field in enumerate(kind)}
    if is_list(kind):
        return [to_python(item) for item in scalar.values]
    if types.is_interval(kind):
        return scalar.as_py()._asdict()
    return scalar.value if types.is_temporal(kind) else scalar.as_py()


def columns_of(table):
    """Each field, and each member of a struct in place of that, as (name, values)."""

    def split(name, values):
        if not types.is_struct(values.type) or values.type.num_fields == 0:
            return [(name, values)]
        members = zip(values.type, values.flatten(), strict=True)
        return [each for field, member in members for each in split(f"{name}/{field.name or 'unnamed'}", member)]

    return [each for i, name in enumerate(table.column_names) for each in split(name or "unnamed", table.column(i))]


def default_for(kind):
    form = tensor_form(kind)
    return TEXT_DEFAULT if form is None else True if form[0].kind == "b" else NUMBER_DEFAULT


def filled(value, sizes):
    if not sizes:
        return NUMBER_DEFAULT if value is None else value
    return [filled(item, sizes[1:]) for item in ([None] * (sizes[0] or 0) if value is None else value)]


def served_tensors(batch, name, sizes):
    """Each sample without its padding, as lists."""
    values, lengths, counts = batch[name], batch.get(f"{name}_lengths"), batch.get(f"{name}_counts")

    def trimmed(rows, lengths):
        return rows[:lengths].tolist() if np.ndim(lengths) == 0 else list(map(trimmed, rows, lengths))

    if None not in sizes:
        return values.tolist()
    if counts is None:
        return trimmed(values, lengths)
    return [trimmed(values[i, :count], lengths[i, :count]) for i, count in enumerate(counts)]


def comparable(value):
    """Equal only for the same JSON. NaN equals itself, and 1 is not 1.0."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return ("float", repr(float(value))) if isinstance(value, float | np.floating) else value


def same_json(served, expected):
    if isinstance(expected, Decimal):
        return Decimal(served) == expected
    if isinstance(expected, dict):
        return list(served) == list(expected) and all(same_json(served[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(served) == len(expected) and all(map(same_json, served, expected))
    return comparable(float(served) if isinstance(served, Decimal) else served) == comparable(expected)


def assert_equals_pyarrow(batch, name, values, kind):
    """`values` are those of the batch's samples. Nulls have the defaults of default_for."""
    expected = [to_python(scalar) for scalar in values]
    if form := tensor_form(kind):
        dtype, sizes = form
        assert batch[name].dtype == dtype

        def cast(value):
            return [cast(item) for item in value] if isinstance(value, list) else dtype.type(value).item()

        assert comparable(served_tensors(batch, name, sizes)) == comparable([cast(filled(v, sizes)) for v in expected])
        return
    for served, value in zip(batch[name], expected, strict=True):
        if value is None:
            assert served == TEXT_DEFAULT.encode()
        elif isinstance(value, bytes | str) and not types.is_union(plain(kind)):
            assert served == (value if isinstance(value, bytes) else value.encode())
        else:
            assert same_json(json.loads(served, parse_float=Decimal), value), (served, value)


def field_table(name, path, kind):
    quoted, default = json.dumps(path, ensure_ascii=False), json.dumps(default_for(kind))
    return f"fields.{name} = {{ path = {quoted}, default = {default} }}\n"
