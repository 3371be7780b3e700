"""Datasets on the Hugging Face Hub, through a mock of it."""

import json
import signal
import sys
import time

import numpy as np
import pytest

from harness import PATIENCE, Batch, succeed, valid_ids, wait_until
from mock_hub import SIGNATURE, TOKEN


def lines(*values):
    return "".join(json.dumps({"text": str(value)}) + "\n" for value in values)


def repository(*paths, card=None):
    """Each file has one row, which is its path."""
    files = {path: f"text\n{path}\n" if path.endswith(".csv") else lines(path) for path in paths}
    return {**files, ".gitattributes": "", "README.md": f"---\n{card}\n---\n# Data\n---\n" if card else "# Data"}


def texts(daemon, name="default", **options):
    return [text.decode() for text in daemon.everything(name, **options)["text"]]


@pytest.fixture
def env(hub, tmp_path):
    return {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "HF_TOKEN_PATH": ""}


def in_python(code, env, *arguments):
    """In a process of its own, since Hugging Face's libraries read their variables once."""
    own = {
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "HF_TOKEN_PATH": "/nonexistent",
    }
    return json.loads(succeed(sys.executable, "-c", code, *arguments, env={**env, **own}))


def test_the_hubs_own_client_works_against_the_mock(hub, env):
    hub.page_size, hub.quota, hub.window = 2, 2, 1
    commit = hub.commit("lab/a", repository("d/1.jsonl", "d/2.jsonl", "d/e/3.jsonl"), "refs/pr/1", "gated")
    hub.commit("lab/private", {}, access="private")
    code = """if True:
        import json, sys, huggingface_hub as hf
        def error_of(call, *arguments, **options):
            try:
                call(*arguments, repo_type="dataset", **options)
            except hf.errors.HfHubHTTPError as error:
                return type(error).__name__
        at = {"repo_type": "dataset", "revision": "refs/pr/1", "token": sys.argv[1]}
        paths = [each.path for each in hf.list_repo_tree("lab/a", "d", recursive=True, **at)]
        print(json.dumps([
            hf.repo_info("lab/a", **at).sha, paths,
            error_of(hf.hf_hub_download, "lab/a", "d/1.jsonl", revision="refs/pr/1"),
            [open(hf.hf_hub_download("lab/a", path, **at)).read() for path in ["README.md", *paths[1:]]],
            error_of(hf.repo_info, "lab/private"), error_of(hf.repo_info, "lab/a", revision="other")]))"""
    files = ["d/1.jsonl", "d/2.jsonl", "d/e/3.jsonl"]
    assert in_python(code, env, TOKEN) == [
        commit,
        ["d/e", *files],
        "GatedRepoError",
        ["# Data", *map(lines, files)],
        "RepositoryNotFoundError",
        "RevisionNotFoundError",
    ]
    assert hub.limited > 0


CONFIGS = """
configs:
- config_name: en
  default: true
  data_files:
  - split: train
    path: [en/a-*, "en/deep/**"]
  - {split: held_out, path: en/b-1.jsonl}
- config_name: de
  data_files: "de/*.jsonl"
- config_name: fr
  data_dir: fr
"""
LAYOUTS = {
    "sharded": repository(
        *(f"data/{split}-0000{i}-of-00002.jsonl" for split in ("train", "dev_a") for i in (0, 1)), "test.jsonl"
    ),
    "folders": repository(
        "train/a.jsonl", "x/training_2/b.jsonl", "val/train.jsonl", "pretrain/c.jsonl", ".old/train/d.jsonl"
    ),
    "names": repository(
        "my_train.jsonl", "a/train1.jsonl", "trainer.jsonl", "eval-0.jsonl", "Test.jsonl", "__x/train.jsonl"
    ),
    "plain": repository("a.jsonl", "b/c.json", "notes.csv", "d.jsonl"),
    "lone": repository("test.csv"),
    "among_others": repository("a.jsonl", "CITATION.cff", "run.sh"),
    "card": repository(
        "en/a-1.jsonl",
        "en/b-1.jsonl",
        "en/deep/x/c.jsonl",
        "de/a.jsonl",
        "de/x/b.jsonl",
        "fr/train.jsonl",
        "fr/test.jsonl",
        card=CONFIGS,
    ),
}


def test_configurations_and_splits_are_those_that_datasets_finds(lab, hub, env):
    for name, files in LAYOUTS.items():
        hub.commit(f"lab/{name}", files)
    code = """if True:
        import json, sys, datasets
        datasets.config.USE_PARQUET_EXPORT = False  # It would ask another host.
        print(json.dumps([
            (name, config, split, sorted(row["text"] for row in rows))
            for name in sys.argv[1:] for config in [None, *datasets.get_dataset_config_names(f"lab/{name}")]
            for split, rows in datasets.load_dataset(f"lab/{name}", config, streaming=True).items()]))"""
    found = in_python(code, env, *LAYOUTS)
    assert len(found) > 20
    config = "".join(
        f'[dataset.d{i}]\nfiles = "hf://datasets/lab/{name}"\n'
        + (f'remote.config = "{config}"\n' if config else "")
        + ("" if split == "train" or name == "lone" else f'remote.split = "{split}"\n')
        for i, (name, config, split, _) in enumerate(found)
    )
    daemon = lab.serve(config=config, env=env)
    assert [[*case[:3], sorted(texts(daemon, f"d{i}"))] for i, case in enumerate(found)] == found
    assert "it leaves out 1 file of other kinds, such as 'notes.csv'" in daemon.log


@pytest.mark.parametrize(
    ("files", "rest", "error"),
    [
        (
            repository("en/a.jsonl", card=CONFIGS.replace("default: true", "")),
            '"',
            "remote.config to one of 'en', 'de' and 'fr'",
        ),
        (LAYOUTS["card"], '"\nremote.config = "es"', "no configuration 'es'"),
        (LAYOUTS["names"], '"\nremote.split = "dev"', "remote.split to one of 'test' and 'train'"),
        (LAYOUTS["names"], '/*.jsonl"\nremote.split = "test"', "would have no effect"),
        (repository("a.jsonl", card=CONFIGS), '"', "no file matches"),
        (repository("a.jsonl", card="configs: [a: ]]"), '"', "its card can't be read"),
        (repository("a.jsonl", card="configs:\n- data_files: a.jsonl"), '"', "its card can't be read"),
        (repository("a.py", "a.jsonl"), '"', "loaded by a script"),
        (repository("a.zip"), '"', "no file in this folder"),
        (repository("cat/train/1.jpg", "cat/test/2.jpg", "dog/train/3.jpg"), '"', "also holds 'cat/test/2.jpg'"),
        (repository(), '"', "it holds no data"),
        (repository("a.jsonl"), '@v2"', "RevisionNotFound); check the revision"),
        (repository("a.jsonl"), '/b.jsonl"', "b.jsonl: it does not exist"),
        (repository("a.jsonl"), '/b/*.jsonl"', "no file matches"),
        (repository("a.jsonl"), '/../b/a.jsonl"', "write hf://datasets/OWNER/NAME"),
    ],
)
def test_what_is_wrong_is_named(lab, hub, env, files, rest, error):
    hub.commit("lab/a", files)
    assert error in lab.refusal(config=f'[dataset.default]\nfiles = "hf://datasets/lab/a{rest}', env=env)


def test_a_split_of_pictures_is_its_folder(lab, hub, env):
    hub.commit("lab/a", repository("train/cat/1.jpg", "train/dog/1.jpg", "test/cat/2.jpg"))
    batch = lab.serve("hf://datasets/lab/a", env=env).everything()
    assert (batch["path"].tolist(), batch["label"].tolist()) == ([b"cat/1.jpg", b"dog/1.jpg"], [0, 1])


@pytest.mark.parametrize(
    ("branch", "typed"), [("v1", "v1"), ("refs/convert/parquet",) * 2, ("refs/pr/3", "refs%2Fpr%2F3")]
)
def test_revisions(lab, hub, env, branch, typed):
    hub.commit("lab/a", repository("d/main.jsonl"))
    hub.commit("lab/a", repository("d/other.jsonl"), branch)
    for rest in ("", "/d/*.jsonl", "/d/other.jsonl", "/d"):
        assert texts(lab.serve(f"hf://datasets/lab/a@{typed}{rest}", env=env)) == ["d/other.jsonl"]


def test_a_run_keeps_its_commit(lab, hub, env):
    first = hub.commit("lab/a", {"a.jsonl": lines(*range(10)), "b.jsonl": lines("same")})
    daemon = lab.serve("hf://datasets/lab/a", env=env, cache_size="0")
    second = hub.commit("lab/a", {"a.jsonl": lines(*range(20, 40)), "b.jsonl": lines("same")})
    assert texts(daemon) == [*map(str, range(10)), "same"]
    assert daemon.dataset()["revisions"] == {"hf://datasets/lab/a@main": first}
    assert f"@main at {first}" in daemon.log
    before = daemon.pull(batch_size=2)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: second in daemon.command("datasets").stdout, "it serves the new commit")
    resume = {"batch_size": 2, "resume": before[0].state}
    assert daemon.pull(**resume) == lab.serve("hf://datasets/lab/a", env=env).pull(**resume) == before[1:]
    assert "@REVISION" in lab.serve("hf://datasets/lab/a", env=env, cache_dir="").refusal(**resume)
    assert lab.serve(f"hf://datasets/lab/a@{first}", env=env, cache_dir="").pull(**resume) == before[1:]


@pytest.mark.parametrize("access", ["gated", "private"])
def test_tokens_open_a_repository_and_go_nowhere_else(lab, hub, env, tmp_path, access):
    hub.commit("lab/a", repository("a.jsonl"), access=access)
    url = "hf://datasets/lab/a/*.jsonl"
    error = lab.refusal(url, env=env)
    assert "set HF_TOKEN" in error
    assert (f"accept its terms at {hub.url}/datasets/lab/a" in error) == (access == "gated")
    error = lab.refusal(url, env={**env, "HF_TOKEN": TOKEN + "x"})
    assert "with the token in HF_TOKEN" in error
    assert texts(lab.serve(url, env={**env, "HF_TOKEN": TOKEN}, cache_dir="")) == ["a.jsonl"]
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf" / "token").write_text(f"\ufeff{TOKEN}\r\n")
    daemon = lab.serve(url, env=env)
    assert texts(daemon) == ["a.jsonl"]
    assert hub.cdn.seen
    assert not any("authorization" in seen.headers for seen in hub.cdn.seen)

    hub.lifetime = -1
    error += lab.refusal(url, env=env, cache_dir="")
    shown = error + daemon.log + json.dumps([daemon.admin("ListDatasets"), daemon.admin("GetStatus")])
    shown += "".join(path.read_text("latin-1") for path in lab.cache.rglob("*") if path.is_file())
    assert TOKEN not in shown
    assert SIGNATURE not in shown


def test_a_token_goes_to_no_endpoint_that_is_meant_for_another_store(lab, hub, env):
    fields = 'fields.a.files = "hf://datasets/lab/a/a.npy"\nfields.b.files = "s3://bucket/b.npy"'
    error = lab.refusal(config=f'[dataset.default]\nremote.endpoint = "{hub.url}"\n{fields}', env=env)
    assert "remote.endpoint would be for both" in error
    assert not hub.seen


@pytest.mark.parametrize("line", ["s3://private/a.csv", "hf://datasets/lab/private/a.csv"])
def test_a_manifest_on_the_hub_names_only_its_own_repository(lab, hub, env, line):
    hub.commit("lab/a", {"list.txt": line})
    config = '[dataset.default]\nfiles_from = "hf://datasets/lab/a/list.txt"'
    assert "this manifest can't name" in lab.refusal(config=config, env={**env, "AWS_ENDPOINT_URL": hub.url})


def test_each_file_is_resolved_once(lab, hub, noise):
    place = hub.publish(noise)
    daemon = lab.serve(f"{place.url}/part-{{0..2}}.h5", env=place.env)
    daemon.pull(values=False, shuffle="global")
    assert len(hub.resolves()) - daemon.remote()["twins"] <= 3 < len(hub.cdn.seen) / 2


def test_a_rate_limit_is_waited_out_beyond_retry_seconds_and_shown(lab, hub, noise):
    place = hub.publish(noise)
    hub.lifetime = 2
    daemon = lab.serve(config=f'[dataset.default]\nfiles = "{place.url}"\nremote.retry_seconds = 1', env=place.env)
    wait_until(lambda: all(float(seen.query["Expires"]) < time.time() for seen in hub.cdn.seen), "the addresses expire")
    hub.lifetime, hub.quota, hub.window_end, hub.spent = 3600, 100, time.monotonic() + 8, 100
    client = daemon.start_pull(job="a", batch_size=100)
    wait_until(lambda: "rate limit" in (daemon.job("a") or {}).get("limit", ""), "the job is said to wait")
    assert f"rate limit: {hub.url} has said to wait" in daemon.command("status").stdout
    assert len(client.stdout.readlines()) == 30
    assert client.wait() == 0
    assert hub.limited - daemon.remote()["twins"] <= 3
    assert "limits the rate of requests" in daemon.log
    assert "rate limit" not in daemon.command("status").stdout


def test_64_ranks_finish_under_a_quota_with_addresses_that_expire(lab, hub, rng):
    (folder := lab.folder / "set").mkdir()
    for number in range(40):
        np.save(folder / f"{number}.npy", rng.integers(0, 256, (160, 4000), np.uint8))
    place = hub.publish(folder)
    hub.quota, hub.window, hub.lifetime = 50, 10, 2
    daemon = lab.serve(place.url, env=place.env)
    wait_until(lambda: all(float(seen.query["Expires"]) < time.time() for seen in hub.cdn.seen), "the addresses expire")
    job = {"job": "wide", "world_size": 64, "batch_size": 10, "shuffle_bytes": "4M"}
    clients = [daemon.start_pull(rank=rank, connect_timeout=PATIENCE, **job) for rank in range(64)]
    batches = [Batch(line) for client in clients for line in client.stdout]
    assert [client.wait() for client in clients] == [0] * 64
    assert sorted(valid_ids(batches)) == list(range(6400))
    assert {stream["state"] for stream in daemon.streams("wide")} == {"STATE_FINISHED"}
    assert hub.limited > 0
