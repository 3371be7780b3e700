"""libshardfeed as a user gets it."""

import re

import pytest

from harness import BUILD, ROOT, succeed


@pytest.mark.unsanitized
def test_the_installed_package_builds_the_example(lab, shards):
    prefix, example = lab.folder / "prefix", lab.folder / "example"
    succeed("cmake", "--install", BUILD, "--prefix", prefix)
    succeed("cmake", "-G", "Ninja", "-S", ROOT / "client" / "examples", "-B", example, f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed("cmake", "--build", example)
    counts = succeed(example / "count_samples", "default", "y", env={"SHARDFEED_SERVER": lab.serve(shards).address})
    assert counts.splitlines() == [f"{label}: {len(range(label, 1000, 7))}" for label in range(7)]

    assert "--global-batch" in succeed(example / "train_fashion", "--help")

    assert {path.name for path in (prefix / "bin").iterdir()} == {
        "shardfeed",
        "shardfeed-sentencepiece",
        "shardfeed-server",
    }
    for header in (prefix / "include").rglob("*.h"):
        assert not re.search(r"#include.*(grpc|protobuf|\.pb\.)", header.read_text()), header
    (library,) = prefix.glob("lib*/**/libshardfeed.so")
    assert not re.search("hdf5|gloo|nccl|cuda", succeed("ldd", library))
    exported = succeed("nm", "--dynamic", "--defined-only", "--demangle", library)
    assert "shardfeed::Client::Open" in exported
    assert not re.search(r"grpc|protobuf|shardfeed::v1", exported)
