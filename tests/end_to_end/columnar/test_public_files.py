"""Parquet and Arrow files that other projects wrote. Every column equals pyarrow's, or is refused by name."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import ROOT, Batch, error_line
from pyarrow_values import assert_equals_pyarrow, columns_of, field_table, read_table

CORPUS = Path(os.environ.get("SHARDFEED_FORMAT_CORPUS", ROOT.parent / "shared" / "format-corpus"))
FILES = sorted(path for kind in ("parquet", "arrow") for path in (CORPUS / kind).glob("**/*") if path.is_file())
MOST_ROWS, MOST_BYTES = 1500, 1 << 30


def known_columns(path):
    """None if pyarrow can't tell."""
    try:
        if path.suffix == ".parquet":
            metadata = pq.read_metadata(path)
            if sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)) > MOST_BYTES:
                return None
        return columns_of(read_table(path))
    except (pa.ArrowException, OSError, KeyError, UnicodeDecodeError):
        return None


def refusal_of(daemon, dataset, path, values):
    """None if it is served as it should be."""
    result = daemon.command("pull", dataset, json=True, values=True, shuffle="none", batch_size=MOST_ROWS, steps=1)
    if len(values) == 0:
        assert "it has no samples" in error_line(result)
        return None
    if result.returncode != 0:
        assert path.name in error_line(result)
        return error_line(result)
    assert_equals_pyarrow(Batch(result.stdout), "v", values[:MOST_ROWS], values.type)
    return None


@pytest.mark.skipif(not FILES, reason="SHARDFEED_FORMAT_CORPUS is not set")
def test_every_column_equals_pyarrows_or_is_refused_by_name(lab):
    served, refused, wrong, unknown = 0, [], [], []
    for path in FILES:
        table = f'files = "{path}"\nformat = "{path.relative_to(CORPUS).parts[0]}"\n'
        columns = known_columns(path)
        config = f"[dataset.whole]\n{table}[dataset.sound]\nfiles = '{__file__}'\nformat = 'lines'\n"
        for i, (name, values) in enumerate(columns or []):
            config += f"[dataset.c{i}]\n{table}{field_table('v', name, values.type)}"
        daemon = lab.serve(config=config)
        if columns is None:
            daemon.command("pull", "whole", steps=1)
            unknown.append(path.name)
        for i, (name, values) in enumerate(columns or []):
            try:
                refusal = refusal_of(daemon, f"c{i}", path, values)
            except (AssertionError, ValueError, KeyError) as error:
                wrong.append(f"{path.name}: {name}: {values.type}: {error!r:.300}")
                continue
            served += refusal is None
            refused += [refusal] if refusal else []
        assert daemon.stop() == 0, daemon.log
    print(f"{served} columns served, {len(refused)} refused; pyarrow can't read {unknown}", *refused, sep="\n")
    assert wrong == [], "\n".join(wrong)
    assert served >= 0.97 * (served + len(refused))
