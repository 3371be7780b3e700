"""Notices for systemd, reloading and stopping."""

import json
import re
import shutil
import signal
import socket
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from harness import PATIENCE, error_line, run, valid_ids, wait_until, write
from site_kit import Authority, await_log, dataset_tables, get, metrics, read_batches, replace, secret, write_tokens


def samples(daemon, dataset="default"):
    return len(valid_ids(daemon.pull(dataset, values=False, batch_size=1000)))


@pytest.mark.parametrize("is_abstract", [False, True])
def test_systemd_hears_of_each_stage(lab, is_abstract):
    (lab.folder / "lines.txt").write_text("a\nb\n")
    may_answer = threading.Event()

    class Store(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            may_answer.wait(PATIENCE)
            return str(lab.folder / "lines.txt")

    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        ThreadingHTTPServer(("127.0.0.1", 0), Store) as store,
    ):
        threading.Thread(target=store.serve_forever, daemon=True).start()
        name = f"{lab.folder}/notify"
        systemd.bind("\0" + name if is_abstract else name)
        systemd.settimeout(PATIENCE)

        def hear(wanted, skipping=("WATCHDOG=1",)):
            while (notice := systemd.recv(4096).decode()).startswith(skipping) and not notice.startswith(wanted):
                continue
            assert notice.startswith(wanted)
            return notice

        config = replace(
            lab.folder / "c.toml", dataset_tables(default=f"http://127.0.0.1:{store.server_port}/lines.txt")
        )
        variables = {"NOTIFY_SOCKET": "@" + name if is_abstract else name, "WATCHDOG_USEC": "800000"}
        daemon = lab.launch(config=config, env=variables, metrics="127.0.0.1:0")
        hear("EXTEND_TIMEOUT_USEC=", ())
        assert (get(daemon, "/healthz")[0], get(daemon, "/readyz")[0]) == (200, 503)
        may_answer.set()
        assert "STATUS=listening on" in hear("READY=1", ("EXTEND",))
        assert get(daemon, "/readyz")[0] == 200
        hear("WATCHDOG=1")
        hear("WATCHDOG=1")
        daemon.process.send_signal(signal.SIGHUP)
        assert "MONOTONIC_USEC=" in hear("RELOADING=1")
        hear("READY=1")
        replace(config, "nonsense")
        hear("RELOADING=1")
        assert "refused" in hear("READY=1")
        daemon.process.terminate()
        hear("STOPPING=1")
        assert daemon.process.wait() == 0
        store.shutdown()


def test_datasets_come_and_go_and_live_streams_keep_theirs(lab, shards, bulky):
    config = replace(lab.folder / "c.toml", dataset_tables(changes=bulky, goes=bulky, breaks=shards))
    daemon = lab.serve(config=config, metrics="127.0.0.1:0")
    job = {"batch_size": 1, "epochs": 10}
    expected = daemon.pull("changes", values=False, **job)
    clients = [daemon.start_pull(name, **job) for name in ("changes", "goes")]
    first = [read_batches(client, 1) for client in clients]

    replace(config, dataset_tables(changes=shards, comes=shards, breaks="/nonexistent/a.h5", fails="/nonexistent/b.h5"))
    await_log(daemon, "the old version stays: dataset 'breaks'")
    await_log(daemon, "dataset 'changes': 1,000 samples")
    assert [samples(daemon, name) for name in ("changes", "comes", "breaks")] == [1000] * 3
    assert "no dataset 'goes'" in daemon.refusal("goes")
    assert "b.h5" in daemon.refusal("fails")
    assert "not reloaded: dataset 'breaks'" in daemon.command("datasets").stdout
    failed = {name for name, value in metrics(daemon).items() if name.startswith("shardfeed_dataset_failed") and value}
    assert failed == {f'shardfeed_dataset_failed{{dataset="{name}"}}' for name in ("breaks", "fails")}
    for client, batches in zip(clients, first, strict=True):
        assert batches + read_batches(client, 959) == expected


def test_sighup_keeps_a_dataset_whose_files_are_the_same(lab, shards):
    daemon = lab.serve(shards)
    before = daemon.pull(steps=1)
    decoded = daemon.dataset()["chunks_decoded"]
    daemon.process.send_signal(signal.SIGHUP)
    await_log(daemon, "reloaded")
    assert daemon.pull(steps=1) == before
    assert int(daemon.dataset()["chunks_decoded"]) >= int(decoded) > 0  # It is still the same one.


def test_sighup_serves_the_files_as_they_are_now(lab, shards):
    daemon = lab.serve(shards)
    daemon.pull(steps=1)
    write(shards / "part-2.h5", x=np.zeros((9, 64), "int32"), y=np.zeros(9, "uint8"))
    shutil.copy(shards / "part-1.h5", shards / "part-12.h5")
    assert "SIGHUP" in daemon.refusal()
    daemon.process.send_signal(signal.SIGHUP)
    await_log(daemon, "1,302 samples")
    assert samples(daemon) == 1302


def test_a_swapped_link_is_noticed_as_kubernetes_swaps_it(lab, shards):
    for version, name in enumerate(["old", "new"]):
        (lab.folder / f"..{version}").mkdir()
        (lab.folder / f"..{version}/c.toml").write_text(dataset_tables(**{name: shards}))
    (lab.folder / "..data").symlink_to("..0")
    (lab.folder / "c.toml").symlink_to("..data/c.toml")
    daemon = lab.serve(config=lab.folder / "c.toml")
    (lab.folder / "..next").symlink_to("..1")
    (lab.folder / "..next").replace(lab.folder / "..data")
    await_log(daemon, "reloaded")
    assert samples(daemon, "new") == 1000


def test_a_bad_configuration_is_refused_but_does_not_hold_up_a_revocation(lab, shards, authority):
    tokens = write_tokens(lab.folder / "tokens.toml", admin="*", bob="*")
    good = f'[server]\ntokens = "tokens.toml"\n{{}}\n{dataset_tables(default=shards)}'
    config = replace(lab.folder / "c.toml", good.format(""))
    daemon = lab.serve(config=config, metrics="127.0.0.1:0")
    daemon.access = {"token": secret("admin")}
    tls = "\n".join(f'{key} = "{path}"' for key, path in authority.issue("server").items())
    bad = {
        good.partition("{}")[0]: "no dataset",
        good.format("memroy = 1"): "'memory'",
        good.format(tls): "restart",
        "[dataset": "TOML",
    }
    bad[dataset_tables(default=shards)] = "turns tokens"
    for count, (text, words) in enumerate(bad.items(), 1):
        replace(config, text)
        await_log(daemon, "the reload is refused", count)
        assert words in re.findall("the reload is refused.*", daemon.log)[count - 1]
        assert samples(daemon) == 1000
    assert metrics(daemon)["shardfeed_last_reload_successful"] == 0

    write_tokens(tokens, admin="*")
    await_log(daemon, "the reload is refused", len(bad) + 1)
    assert "does not know" in daemon.refusal(token=secret("bob"))
    replace(config, good.format('cache_size = "1G"'))
    await_log(daemon, "'cache_size' takes effect at the next start")
    tokens.unlink()
    await_log(daemon, "No such file")
    assert samples(daemon) == 1000
    assert "wants a bearer token" in daemon.refusal(token=None)
    write_tokens(tokens, admin="*")
    wait_until(lambda: metrics(daemon)["shardfeed_last_reload_successful"], "it has reloaded")


@pytest.mark.parametrize(
    "text",
    ["", "[token]", '[token.a]\ndatasets = "*"', '[token.a]\nsecret = "{}"', '[token.a]\nsecret = "{}"\ndatasets = []'],
)
def test_each_way_of_taking_the_last_token_away_does(lab, shards, text):
    tokens = write_tokens(lab.folder / "tokens.toml", a="*")
    daemon = lab.serve(shards, tokens=tokens)
    replace(tokens, text.format(secret("a")))
    await_log(daemon, "it lets no client in")
    await_log(daemon, "reloaded")
    assert "does not know" in daemon.refusal(token=secret("a"))


def test_it_reloads_while_it_indexes_and_its_probe_waits_for_every_dataset(lab, shards):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        stuck = f"http://127.0.0.1:{silent.getsockname()[1]}/a.h5"
        config = replace(lab.folder / "c.toml", dataset_tables(default=stuck))
        daemon = lab.launch(config=config, metrics="127.0.0.1:0")
        assert get(daemon, "/readyz")[0] == 503
        replace(config, dataset_tables(default=stuck, small=shards))
        assert daemon.process.stdout.readline().startswith("listening on")
        assert get(daemon, "/readyz")[0] == 503
        replace(config, dataset_tables(small=shards))
        wait_until(lambda: get(daemon, "/readyz")[0] == 200, "it is ready")


def test_a_failed_start_is_logged_in_the_logs_format(lab):
    result = run(*lab.server_words("/nonexistent/a.h5", log_format="json"))
    assert "a.h5" in json.loads(result.stderr.splitlines()[-1])["message"]


def test_a_revoked_token_loses_its_streams_and_a_renewed_one_keeps_them(lab, bulky):
    tokens = write_tokens(lab.folder / "tokens.toml", alice="*", bob="*")
    daemon = lab.serve(bulky, tokens=tokens)
    job = {"batch_size": 1, "epochs": 10}
    token_file = replace(lab.folder / "token", secret("alice"))
    expected = daemon.pull(values=False, token_file=token_file, **job)
    renewed, revoked = daemon.start_pull(token_file=token_file, **job), daemon.start_pull(token=secret("bob"), **job)
    batches = read_batches(renewed, 1)
    read_batches(revoked, 1)
    replace(token_file, secret("anew"))
    replace(tokens, f'[token.alice]\nsecret = ["{secret("anew")}", "{secret("later")}"]\ndatasets = "*"')
    await_log(daemon, "reloaded")
    assert batches + read_batches(renewed, 959) == expected
    assert "does not know this token" in revoked.communicate(timeout=PATIENCE)[1]


def test_certificates_reload_and_half_a_pair_changes_nothing(lab, bulky, authority):
    tls, client_ca = authority.issue("server"), replace(lab.folder / "clients.pem", authority.path.read_text())
    daemon = lab.serve(bulky, **tls, tls_client_ca=client_ca, metrics="127.0.0.1:0")
    successor = Authority(lab.folder, "successor")
    old, new = ({"tls_ca": each.path, **each.issue(f"client-{i}")} for i, each in enumerate([authority, successor]))
    live = daemon.start_pull(batch_size=1, epochs=10, **old)
    read_batches(live, 1)

    renewed = successor.issue("renewed")
    replace(tls["tls_cert"], renewed["tls_cert"].read_text())
    await_log(daemon, "not the key")
    assert daemon.pull(values=False, steps=1, **old)
    replace(tls["tls_key"], renewed["tls_key"].read_text())
    replace(client_ca, successor.path.read_text())
    assert daemon.pull(values=False, steps=1, connect_timeout=PATIENCE, **new)
    assert get(daemon, "/metrics", **new)[0] == 200
    assert "--tls-cert" in daemon.refusal(connect_timeout=3, **{**old, "tls_ca": successor.path})
    assert len(read_batches(live, 959)) == 959


def test_check_takes_the_daemons_flags_and_tries_everything(lab, shards):
    config = "[server]\ntokens = 'tokens.toml'\n" + dataset_tables(default=shards)
    assert "tokens.toml" in error_line(run(*lab.server_words("check", config=config)))
    write_tokens(lab.folder / "tokens.toml", alice=["default"])
    assert "1,000 samples" in run(*lab.server_words("check", config=config, listen="0.0.0.0:1")).stdout


def test_after_sigterm_it_is_not_ready_and_its_clients_go_elsewhere(lab, bulky):
    daemons = [lab.serve(bulky, drain_seconds=600, metrics="127.0.0.1:0") for _ in range(2)]
    job = {"batch_size": 1, "epochs": 10, "job": "j"}
    client = daemons[0].start_pull(server=",".join(daemon.address for daemon in daemons), **job)
    batches = read_batches(client, 1)
    leaving, staying = sorted(daemons, key=lambda daemon: not daemon.job("j"))
    health = lab.start(leaving.grpcurl_words("grpc.health.v1.Health/Watch"))
    wait_until(lambda: "SERVING" in health.stdout.readline(), "it is watched")
    leaving.process.terminate()
    wait_until(lambda: "NOT_SERVING" in health.stdout.readline(), "it says so")
    assert (get(leaving, "/readyz")[0], get(leaving, "/healthz")[0]) == (503, 200)
    assert batches + read_batches(client, 959) == staying.pull(values=False, **job | {"job": "other"})
    assert staying.job("j")
    assert leaving.process.poll() is None
    assert leaving.stop() == 0
