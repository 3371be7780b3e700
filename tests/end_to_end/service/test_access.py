"""Tokens, TLS and mutual TLS, on every route."""

import base64
import json
import os
import re
import socket
import stat
import struct
from pathlib import Path

import pytest

import shardfeed
from harness import CLIENT, ROOT, children_of, error_line, run, succeed, valid_ids
from site_kit import Authority, await_log, dataset_tables, get, read_batches, replace, secret, write_tokens

OPEN, ANY_TOKEN, ITS_DATASET, ADMIN = range(4)
RPCS = {
    "grpc.health.v1.Health/Check": (OPEN, {}),
    "grpc.health.v1.Health/Watch": (OPEN, {}),
    "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": (ANY_TOKEN, {"list_services": ""}),
    "shardfeed.v1.Admin/CancelJob": (ADMIN, {"job": "gone", "run": "", "token": "alice"}),
    "shardfeed.v1.Admin/Reload": (ADMIN, {}),
    "shardfeed.v1.Admin/GetStatus": (ANY_TOKEN, {}),
    "shardfeed.v1.Admin/ListDatasets": (ANY_TOKEN, {}),
    "shardfeed.v1.Feed/Describe": (ITS_DATASET, {"dataset": "cats"}),
    "shardfeed.v1.Feed/Fetch": (ITS_DATASET, {"dataset": "cats", "ids": [1]}),
    "shardfeed.v1.Feed/GetLengths": (ITS_DATASET, {"dataset": "cats", "field": "ids"}),
    "shardfeed.v1.Feed/GetSharedMemorySocket": (ANY_TOKEN, {}),
    "shardfeed.v1.Feed/GetStatistics": (ITS_DATASET, {"dataset": "cats", "field": "age"}),
    "shardfeed.v1.Feed/PinVersion": (
        ITS_DATASET,
        {"stream": {"dataset": "cats", "world_size": 1, "num_workers": 1, "batch_size": 1}},
    ),
    "shardfeed.v1.Feed/Report": (ANY_TOKEN, {"stream_id": 1}),
    "shardfeed.v1.Feed/Stream": (ITS_DATASET, {"dataset": "cats", "job": "of-cats"}),
    "shardfeed.v1.Feed/Warm": (ADMIN, {"dataset": "cats"}),
    "shardfeed.v1.Rendezvous/Join": (ANY_TOKEN, {"world_size": 1, "timeout_milliseconds": 1000}),
}


@pytest.fixture
def guarded(lab, shards):
    """Starts a daemon whose tokens 'alice' and 'bob' allow 'cats' and 'dogs'."""
    cats = lab.folder / "cats.jsonl"
    cats.write_text('{"ids": [1], "age": 1}\n{"ids": [2, 3], "age": 2}\n')
    tokens = write_tokens(lab.folder / "tokens.toml", alice=["cats"], bob=["dogs"], admin=[], ops=[])
    return lambda **options: lab.serve(config=dataset_tables(cats=cats, dogs=shards), tokens=tokens, **options)


@pytest.mark.parametrize("security", ["plain", "tls", "mutual"])
def test_every_rpc_is_guarded(lab, guarded, authority, security):
    server, client = {}, {}
    if security != "plain":
        server, client = authority.issue("server"), {"tls_ca": authority.path}
    if security == "mutual":
        server["tls_client_ca"] = authority.path
        client |= authority.issue("client")
    daemon = guarded(**server)
    daemon.access = {**client, "token": secret("admin")}
    services = daemon.grpcurl("list").stdout.split()
    methods = [method for service in services for method in daemon.grpcurl("list", service).stdout.split()]
    assert sorted("/".join(method.rsplit(".", 1)) for method in methods) == sorted(RPCS)
    for proto in (ROOT / "proto/shardfeed/v1").glob("*.proto"):  # In case a service is missing from reflection.
        for line in proto.read_text().splitlines():
            assert not line.startswith("service ") or f"shardfeed.v1.{line.split()[1]}" in services
    protoset = lab.folder / "all.protoset"
    assert daemon.grpcurl("describe", flags=["-protoset-out", protoset]).returncode == 0

    def answer(method, request, **access):
        daemon.access = access
        flags = ["-protoset", protoset, *(["-max-time", 3] if method.endswith("Watch") else [])]
        result = daemon.grpcurl(method, request=request, flags=flags)
        refused = next((code for code in ("Unauthenticated", "PermissionDenied") if code in result.stderr), None)
        assert refused or result.returncode == 0 or "SERVING" in result.stdout, result.stderr
        assert not (refused and result.stdout)
        return refused or result.stdout

    for method, (rule, request) in RPCS.items():
        allowed = answer(method, request, **client, token=secret("ops" if rule == ADMIN else "alice"))
        assert allowed not in ("Unauthenticated", "PermissionDenied")
        for name in ("alice", "admin") if rule == ADMIN else ():
            assert answer(method, request, **client, token=secret(name)) == "PermissionDenied"
        strangers = [client, {**client, "token": secret("mallory")}, {**client, "token": secret("alice")[:-1]}]
        if security == "mutual":
            strangers.append({"tls_ca": authority.path, "token": secret("alice")})
        for access in strangers[-1:] if rule == OPEN else strangers:
            assert (answer(method, request, **access) == "Unauthenticated") == (rule != OPEN), (method, access)
        others = answer(method, request, **client, token=secret("bob"))
        assert (others == "PermissionDenied") == (rule >= ITS_DATASET), method
        assert "cats" not in others
    assert "secret-of" not in daemon.log


def test_every_page_is_guarded(guarded):
    daemon = guarded(metrics="127.0.0.1:0")
    daemon.pull("cats", token=secret("alice"), job="of-alice")
    open_pages, pages = ["/healthz", "/readyz"], ["/", "/page.js", "/page.json"]
    source = "".join((ROOT / "server/app" / name).read_text() for name in ("serve.cc", "status_page.cc"))
    assert set(re.findall(r'path [!=]= "(/[^"]*)"', source)) == {*open_pages, *pages, "/metrics"}
    for name, for_pages, for_metrics in [(None, 401, 401), ("mallory", 401, 401), ("bob", 200, 403), ("ops", 200, 200)]:
        codes = [get(daemon, path, name and secret(name))[0] for path in [*open_pages, *pages, "/metrics"]]
        assert codes == [200, 200, *[for_pages] * 3, for_metrics]
    assert "cats" not in get(daemon, "/page.json", secret("bob"))[1]
    assert "of-alice" in get(daemon, "/page.json", secret("admin"))[1]


def test_a_token_sees_its_own_datasets_and_jobs_unless_it_may_see_all(guarded):
    daemon = guarded()
    daemon.pull("cats", token=secret("alice"), job="same", seed=1)
    live = daemon.start_pull("dogs", token=secret("bob"), job="same", epochs=10**6)
    read_batches(live, 1)

    def shown(command, name):
        output = daemon.command(command, token=secret(name)).stdout
        return [dataset for dataset in ("cats", "dogs") if dataset in output]

    assert [shown("status", name) for name in ("alice", "bob", "admin")] == [["cats"], ["dogs"], ["cats", "dogs"]]
    assert [shown("datasets", name) for name in ("alice", "bob", "admin")] == [["cats"], ["dogs"], []]
    assert daemon.refusal("dogs", token=secret("alice")) == daemon.refusal("none", token=secret("alice")).replace(
        "none", "dogs"
    )


def test_ranks_with_other_tokens_do_not_meet(lab, guarded):
    daemon = guarded()

    def join(rank, name):
        daemon.access = {"token": secret(name)}
        request = {"job": "j", "rank": rank, "world_size": 2, "timeout_milliseconds": 8000}
        return lab.start(daemon.grpcurl_words("shardfeed.v1.Rendezvous/Join", request=request))

    calls = [join(0, "alice"), join(1, "bob"), join(1, "alice")]
    assert [call.wait() == 0 for call in calls] == [True, False, True]


def test_the_shared_memory_socket_gives_nothing_without_a_token(lab, guarded):
    daemon = guarded(listen=f"unix:{lab.folder}/s")
    assert stat.S_IMODE((lab.folder / "s.shm").stat().st_mode) == 0o666  # The tokens guard it.

    def descriptors_with(token):
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(f"{lab.folder}/s.shm")
            _, size = struct.unpack("<2Q", link.recv(16, socket.MSG_WAITALL))
            ticket = base64.b64encode(link.recv(size, socket.MSG_WAITALL)).decode()
            request = {"dataset": "cats", "shared_memory_ticket": ticket}
            flags = ["-import-path", ROOT / "proto", "-proto", "shardfeed/v1/feed.proto"]
            daemon.access = {"token": token} if token else {}
            daemon.grpcurl("shardfeed.v1.Feed/Stream", request=request, flags=flags)
            link.setblocking(False)
            try:
                descriptors = socket.recv_fds(link, 64, 1)[1]
            except BlockingIOError:
                return 0
            for descriptor in descriptors:
                os.close(descriptor)
            return len(descriptors)

    assert [descriptors_with(token) for token in (None, "wrong", secret("bob"), secret("alice"))] == [0, 0, 0, 1]


def test_flags_keywords_and_variables_give_the_same_access(lab, guarded, authority, monkeypatch):
    daemon = guarded(**authority.issue("server", hosts="DNS:feed.example"), tls_client_ca=authority.path)
    token_file = lab.folder / "token"
    token_file.write_bytes(b"\xef\xbb\xbf" + secret("bob").encode() + b"\r\n")
    settings = {"tls_ca": authority.path, "tls_server_name": "feed.example", **authority.issue("client")}
    expected = valid_ids(daemon.pull("dogs", token_file=token_file, **settings))
    variables = {f"SHARDFEED_{key.upper()}": str(value) for key, value in settings.items()}
    assert valid_ids(daemon.pull("dogs", env={**variables, "SHARDFEED_TOKEN": secret("bob")})) == expected
    assert daemon.pull("dogs", env={**variables, "SHARDFEED_TOKEN": "stale"}, token_file=token_file, ids=3)

    monkeypatch.setenv("SHARDFEED_TOKEN_FILE", "/nonexistent")
    before = children_of(os.getpid())
    with shardfeed.Loader("dogs", server=daemon.address, token=secret("bob"), **settings) as loader:
        assert [sample for batch in loader for sample in batch.ids.tolist()] == expected
        (relay,) = children_of(os.getpid()) - before
        assert b"secret-of" not in Path(f"/proc/{relay}/cmdline").read_bytes()
        assert "secret-of" not in repr(loader) + repr(loader.dataset)
    assert len(shardfeed.Dataset("dogs", server=daemon.address, token_file=token_file, **settings)) == 1000
    for token in ("not-a-token", secret("alice")):
        with pytest.raises(shardfeed.PermissionDeniedError):
            len(shardfeed.Dataset("dogs", server=daemon.address, token=token, **settings))


def test_each_mistake_of_a_client_is_named(lab, shards, guarded, authority):
    daemon = guarded(**authority.issue("server"), tls_client_ca=authority.path)
    stranger = Authority(lab.folder, "stranger")
    good = {"tls_ca": authority.path, "token": secret("bob"), **authority.issue("client"), "connect_timeout": 3}
    mistakes = [
        ({"token": None}, "--token-file"),
        ({"token": "x" * 20}, "does not know this token"),
        ({"token": "two words"}, "one word"),
        ({"token": None, "token_file": lab.folder / "none"}, "the token file does not exist"),
        ({"tls_cert": None, "tls_key": None}, "wants a client certificate"),
        ({"tls_cert": None}, "both --tls-cert and --tls-key"),
        ({"tls_ca": None, "tls_cert": None, "tls_key": None}, "give --tls or --tls-ca"),
        ({"tls_ca": stranger.path}, "--tls-ca has its authority"),
        ({"tls_ca": good["tls_key"]}, "holds no certificate"),
        ({"tls_key": stranger.pair[1]}, "--tls-key"),
        ({"tls_server_name": "other"}, "--tls-server-name"),
        (stranger.issue("impostor"), "--tls-cert"),
    ]
    for change, words in mistakes:
        assert words in daemon.refusal("dogs", **{**good, **change}), change
    assert "has TLS on" in lab.serve(shards).refusal(**good)


def test_other_hosts_are_served_only_with_authentication_or_by_choice(lab, shards, authority):
    def check(**options):
        return run(*lab.server_words("check", shards, **options))

    tokens = write_tokens(lab.folder / "tokens.toml", alice=["default", "typo"])
    tls = authority.issue("server")
    for exposed in ({"listen": "0.0.0.0:1"}, {"listen": "[::]:1", **tls}, {"metrics": "0.0.0.0:1"}):
        assert "--insecure" in error_line(check(**exposed))
    assert "--insecure" in lab.refusal(shards, listen="0.0.0.0:0")
    for allowed in ({"insecure": True}, {"tls_client_ca": authority.path, **tls}):
        assert check(listen="0.0.0.0:1", **allowed).returncode == 0
    warned = check(listen="0.0.0.0:1", tokens=tokens)
    assert (warned.returncode, "unencrypted" in warned.stdout, "'typo'" in warned.stdout) == (0, True, True)
    assert check(listen="localhost:1").returncode == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("hush-hush-hush-hush\n", "not TOML"),
        ('hush-hush-hush-hush = "a"\n', "not a list of tokens"),
        ('[token]\nhush-hush-hush-hush = ["default"]', "a long name"),
        ('[token.hush-hush-hush-hush]\nhush-hush-hush-hush-hush = "*"', "a long name"),
        ('[token.a]\nsecret = "hush"\ndatasets = "*"', "16 to"),
        ('[token.a]\nsecret = "hush-hush-hush-hush"\ndataset = "a"', "'datasets'"),
        ('[token.a]\nsecret = ["hush-hush-hush-hush", "hush-hush-hush-hush"]\nstatus = true', "twice"),
    ],
)
def test_a_bad_token_file_is_refused_without_showing_a_secret(lab, shards, text, words):
    error = lab.refusal(shards, tokens=replace(lab.folder / "tokens.toml", text))
    assert words in error
    assert "hush" not in error


def test_bad_certificates_are_refused_by_name(lab, shards, authority):
    good, other = authority.issue("server"), authority.issue("other")
    cut = replace(lab.folder / "cut.pem", good["tls_cert"].read_text() + other["tls_cert"].read_text()[:200])
    for change, words in [
        ({"tls_key": other["tls_key"]}, "not the key"),
        ({"tls_key": good["tls_cert"]}, "no private key"),
        ({"tls_cert": cut}, "cut.pem: it holds no certificate, or a damaged one"),
        ({"tls_client_ca": lab.folder / "none"}, "tls_client_ca"),
        ({"tls_key": None}, "partly set"),
        ({"tls_client_ca": authority.path, "listen": f"unix:{lab.folder}/s"}, "use --tokens"),
    ]:
        assert words in lab.refusal(shards, **{**good, **change})


def test_metrics_need_a_token_that_sees_all_and_probes_need_nothing(guarded, authority):
    daemon = guarded(**authority.issue("server"), tls_client_ca=authority.path, metrics="127.0.0.1:0")
    anybody = {"tls_ca": authority.path}
    member = {**anybody, **authority.issue("client")}
    answers = {"/healthz": 200, "/readyz": 200, "/metrics": 401, "/": 401, "/nowhere": 404}
    assert {path: get(daemon, path, **anybody)[0] for path in answers} == answers
    assert get(daemon, "/metrics", secret("admin"), **anybody)[0] == 401
    tokens = [None, secret("mallory"), secret("alice"), secret("admin")]
    assert [get(daemon, "/metrics", token, **member)[0] for token in tokens] == [401, 401, 403, 200]


def test_names_from_clients_stay_plain_text(lab, shards):
    daemon = lab.serve(shards, log_format="json", metrics="127.0.0.1:0")
    name = 'evil\x1b[2J\n{"level": "error"}\u202e\x9b%n{}'
    daemon.pull(job=name, env={"TORCHELASTIC_RUN_ID": name}, shuffle_bytes="4K")
    refusal = daemon.refusal(name) + daemon.refusal(fields=name) + daemon.refusal(subset=name)
    await_log(daemon, "refused", 3)
    status = succeed(CLIENT, "status", server=daemon.address)
    for text in (daemon.log, status, refusal):
        assert "evil" in text
        assert all(letter == "\n" or " " <= letter <= "~" for letter in text)
    assert {json.loads(line)["level"] for line in daemon.log.splitlines()} == {"info", "warning"}
    assert "evil" not in get(daemon, "/metrics")[1]
