"""What an admin of many teams sees and does."""

import html
import json
import os
import re
import signal
import time

import pytest
import yaml

import shardfeed
from harness import (
    BUILD,
    CLIENT,
    PATIENCE,
    ROOT,
    SERVER,
    error_line,
    free_port,
    in_namespaces,
    need_program,
    run,
    succeed,
    wait_until,
    words,
    write,
)
from site_kit import (
    await_log,
    dataset_tables,
    get,
    linked_hosts,
    metrics,
    metrics_address,
    read_batches,
    replace,
    running,
    secret,
    write_tokens,
)

ENDLESS = {"epochs": 10**6}


def status(daemon, **options):
    return json.loads(daemon.command("status", json=True, **options).stdout)


def test_the_status_of_many_ranks_fits_a_screen_and_names_the_dead_the_missing_and_the_slow(lab, shards):
    daemon = lab.serve(shards)
    order = {"job": "big", "world_size": 24, "batch_size": 1, **ENDLESS}
    ranks = [daemon.start_pull(rank=rank, pipesize=4096, **order) for rank in range(22)]
    for rank, client in enumerate(ranks):
        read_batches(client, 1 if rank == 7 else 200)
    ranks[3].kill()
    host = os.uname().nodename
    expected = [f"  dead: rank 3 (on {host})", "  not connected: ranks 22, 23", f"  slow: rank 7 (on {host})"]
    wait_until(lambda: daemon.command("status").stdout.splitlines()[5:8] == expected, "it names them")
    lines = daemon.command("status").stdout.splitlines()
    assert len(lines) == 10
    assert lines[3].startswith(f"  verdict: rank 3 (on {host}) died or left")
    assert re.fullmatch(r"  progress: epoch \d+, step \d+/42, .* samples/s, .*iB reserved, started 20.*Z", lines[4])
    assert daemon.command("status", all=True).stdout.count(" shared memory ") == 22
    (job,) = status(daemon)["jobs"]
    assert (job["dead_ranks"], "streams" in job) == ({"count": 1, "ranks": [3], "hosts": [host]}, False)
    assert len(status(daemon, all=True)["jobs"][0]["streams"]) == 22

    await_log(daemon, f"warning: job 'big': rank 3 (on {host}) died or left")
    for client in ranks:
        client.kill()
    await_log(daemon, f"its clients left before the end, first rank 3 (on {host})")
    assert [daemon.log.count(text) for text in ("started on dataset 'default', with 24 ranks", "died or")] == [1, 1]


def test_a_dead_worker_is_its_ranks_death_and_each_job_shows_its_own_memory(lab, shards, bulky):
    daemon = lab.serve(config=dataset_tables(default=shards, bulky=bulky))
    clients = [daemon.start_pull(worker_id=worker, num_workers=2, **ENDLESS) for worker in range(2)]
    for client in [*clients, daemon.start_pull("bulky", **ENDLESS)]:
        read_batches(client, 1)
    clients[1].kill()
    wait_until(lambda: "dead: rank 0" in daemon.command("status").stdout, "it is named")
    large, small = (int(job["reserved_bytes"]) for job in status(daemon)["jobs"])
    assert small < 8 << 20 < large


def test_jobs_are_filtered_and_paged(lab, shards):
    daemon = lab.serve(shards)
    names = [f"job-{i}" for i in range(7)]
    for name in names:
        daemon.pull(job=name, steps=1)

    def ask(**request):
        return json.loads(daemon.grpcurl("shardfeed.v1.Admin/GetStatus", request=request).stdout)

    pages = [ask(page_size=3, summary=True)]
    while token := pages[-1].get("nextPageToken") or pages[-1].get("next_page_token"):
        pages.append(ask(page_size=3, summary=True, page_token=token))
    assert [[job["name"] for job in page["jobs"]] for page in pages] == [names[:3], names[3:6], names[6:]]
    assert ("streams" in pages[0]["jobs"][0], "streams" in ask()["jobs"][0]) == (False, True)
    assert [job["name"] for job in ask(job="job-4")["jobs"]] == ["job-4"]
    assert "malformed" in daemon.grpcurl("shardfeed.v1.Admin/GetStatus", request={"page_token": "%"}).stderr
    assert [job["verdict"] for job in status(daemon, job="job-4")["jobs"]] == ["finished"]
    assert "and 2 earlier jobs" in daemon.command("status").stdout


def test_a_cancelled_job_fails_with_that_cause_on_every_replica(lab, shards, bulky):
    tokens = write_tokens(lab.folder / "tokens.toml", alice="*", bob="*", ops=[])
    daemons = [lab.serve(bulky, tokens=tokens) for _ in range(2)]
    servers = ",".join(daemon.address for daemon in daemons)
    alice, bob, ops = ({"server": servers, "token": secret(name)} for name in ("alice", "bob", "ops"))
    doomed = daemons[0].start_pull(job="run", transport="grpc", batch_size=4, **alice, **ENDLESS)
    spared = daemons[0].start_pull(job="run", batch_size=4, **bob, **ENDLESS)
    loader = shardfeed.Loader(job="run", batch_size=4, **alice, **ENDLESS)
    batches = iter(loader)
    next(batches)
    for client in (doomed, spared):
        read_batches(client, 1)

    assert "admin = true" in error_line(run(CLIENT, "cancel", "run", **bob))
    assert "choose with --owner" in error_line(run(CLIENT, "cancel", "run", **ops))
    assert "no such job" in error_line(run(CLIENT, "cancel", "other", **ops))
    assert "job 'run': 2 streams cancelled" in succeed(CLIENT, "cancel", "run", owner="alice", **ops)
    for daemon in daemons:
        daemon.access = {"token": secret("ops")}
    wait_until(lambda: sum(len(running(daemon)) for daemon in daemons) == 1, "they end, though nobody reads them")
    cause = "job 'run' was cancelled by the token 'ops'"
    assert cause in doomed.communicate(timeout=PATIENCE)[1]
    with pytest.raises(shardfeed.MismatchError, match=cause):
        all(batches)
    assert cause in error_line(run(CLIENT, "pull", "default", job="run", **alice))
    assert cause in succeed(CLIENT, "status", **ops)
    succeed(CLIENT, "pull", "default", job="run", steps=1, env={"SHARDFEED_RUN_ID": "next"}, **alice)
    read_batches(spared, 200)

    odd = lab.start(words(CLIENT, "pull", "default", job="a\tb", **alice, **ENDLESS), {"SHARDFEED_RUN_ID": "c\td"})
    wait_until(lambda: run(CLIENT, "cancel", "a\tb", **ops).returncode == 0, "it has begun, and is cancelled")
    assert "was cancelled" in odd.communicate(timeout=PATIENCE)[1]


def test_without_tokens_only_the_daemons_host_may_act(lab, shards):
    here, there = linked_hosts(lab, "10.9.0")
    lab.serve(shards, under=here.enter, listen="0.0.0.0:7000", insecure=True)
    for address in ("10.9.0.1:7000", "127.0.0.1:7000"):
        assert succeed(*here.enter, CLIENT, "reload", server=address) == "reloaded\n"
    for command in (["reload"], ["warm", "default"]):
        assert "only the daemon's own host" in error_line(run(*there.enter, CLIENT, *command, server="10.9.0.1:7000"))


def test_a_reload_reports_its_outcome_and_each_team_has_its_own_file(lab, shards, bulky):
    teams = lab.folder / "teams"
    teams.mkdir()
    replace(teams / "vision.toml", dataset_tables(cats="../shards"))
    for ignored in (".hidden.toml", "vision.toml~"):
        (teams / ignored).write_text("nonsense")
    daemon = lab.serve(config='[server]\ninclude = "teams"')
    assert len(daemon.everything("cats").ids) == 1000
    replace(teams / "speech.toml", dataset_tables(calls=bulky))
    wait_until(lambda: "calls: 96 samples" in daemon.command("datasets").stdout, "it notices the new file")

    def by_signal():
        return run(SERVER, reload_process=daemon.process.pid)

    assert (daemon.command("reload").stdout, by_signal().returncode) == ("reloaded\n", 0)
    for text, cause in [
        (dataset_tables(cats=bulky), "vision.toml: another file has a dataset 'cats' too"),
        ('[server]\nmemory = "1G"', "speech.toml: an included file has only datasets"),
        ("[dataset.calls]\nfile = 1", "speech.toml:2"),
    ]:
        replace(teams / "speech.toml", text)
        assert cause in error_line(daemon.command("reload"))
        assert "the reload is refused" in error_line(by_signal())
    replace(teams / "speech.toml", dataset_tables(calls="mistyped"))
    assert "mistyped" in error_line(daemon.command("reload"))
    (teams / "speech.toml").unlink()
    assert "calls" not in daemon.command("reload").stderr + daemon.command("datasets").stdout


def with_quota(lab, quota):
    tokens = write_tokens(lab.folder / "tokens.toml", admin="*", alice="*")
    return replace(tokens, tokens.read_text() + quota)


def test_a_tokens_quota_holds_whatever_its_jobs_are_named(lab, bulky):
    daemon = lab.serve(bulky, tokens=with_quota(lab, 'streams = 2\nmemory = "48M"'), metrics="127.0.0.1:0")
    daemon.access = {"token": secret("alice")}
    small, large = {"shuffle": "none", "batch_size": 1}, {"shuffle": "none", "batch_size": 64}
    daemon.pull(job="alone", values=False, **large)
    clients = [daemon.start_pull(job="a", transport="grpc", **large, **ENDLESS)]
    read_batches(clients[0], 1)
    assert "over its quota of 48.0 MiB" in daemon.refusal(job="b", **large)
    clients.append(daemon.start_pull(job="c", **small, **ENDLESS))
    read_batches(clients[1], 1)
    assert "at its quota of 2 streams" in daemon.refusal(job="d", **small)

    daemon.access = {"token": secret("admin")}
    daemon.pull(job="d", values=False, **large)

    def account():
        return {name.split("{")[0][16:]: value for name, value in metrics(daemon).items() if '"alice"' in name}

    now = account()
    assert (now["streams"], now["streams_limit"], now["memory_limit_bytes"]) == (2, 2, 48 << 20)
    assert (32 << 20 < now["reserved_bytes"] <= 48 << 20, now["samples_total"] > 96) == (True, True)
    for client in clients:
        client.kill()
    wait_until(lambda: (account()["streams"], account()["reserved_bytes"]) == (0, 0), "all is given back")
    assert "allows nothing" in lab.refusal(bulky, tokens=with_quota(lab, "cores = 0"))


def test_a_tokens_cores_are_counted_and_held_to_its_quota(lab, rng):
    values = rng.integers(0, 9, (512, 2**16), dtype="uint8")
    data = write(lab.folder / "a.h5", {"chunks": (1, 2**16), "compression": "gzip"}, x=values)
    daemon = lab.serve(data, tokens=with_quota(lab, "cores = 0.1"), metrics="127.0.0.1:0", memory="8M")
    daemon.access = {"token": secret("admin")}
    before, start = metrics(daemon)["process_cpu_seconds_total"], time.monotonic()
    lab.start(words(CLIENT, "pull", "default", server=daemon.address, token=secret("alice"), batch_size=4, **ENDLESS))
    wait_until(lambda: "its token's quota of cores" in daemon.command("status").stdout, "the status says why it waits")
    counter = 'shardfeed_token_cpu_seconds_total{token="alice"}'
    wait_until(lambda: metrics(daemon)[counter] > 0.5, "it has worked for a while")
    now = metrics(daemon)
    assert now[counter] < min(0.1 * (time.monotonic() - start) + 0.2, now["process_cpu_seconds_total"] - before)
    of_admin = counter.replace("alice", "admin")
    assert now[of_admin] == 0
    daemon.pull(steps=0, count_steps=True)
    wait_until(lambda: metrics(daemon)[of_admin] > 0, "a question counts too")


def test_a_replica_with_a_failed_dataset_is_not_ready_until_that_is_mended(lab, shards):
    config = replace(lab.folder / "c.toml", dataset_tables(sound=shards, other="mistyped"))
    daemon = lab.serve(config=config, metrics="127.0.0.1:0")
    await_log(daemon, "mistyped")
    daemon.pull("sound")
    assert get(daemon, "/readyz")[0] == 503
    replace(config, dataset_tables(sound=shards, other=shards))
    wait_until(lambda: get(daemon, "/readyz")[0] == 200, "it is ready")
    replace(config, dataset_tables(sound=shards, other=shards, new="mistyped"))
    assert "mistyped" in error_line(daemon.command("reload"))
    assert get(daemon, "/readyz")[0] == 200  # Or one mistake would take all replicas out at once.


def test_so_is_one_with_a_mixture_that_fails(lab, shards):
    other = write(lab.folder / "other.h5", z=[1, 2])
    config = dataset_tables(a=shards, b=other) + "[dataset.both]\nmix = { a = 1, b = 1 }"
    daemon = lab.serve(config=config, metrics="127.0.0.1:0")
    wait_until(lambda: re.search("error: .*'both'", daemon.log), "it is logged")
    assert get(daemon, "/readyz")[0] == 503
    assert "'both'" in error_line(daemon.command("reload"))


def test_a_unit_is_restarted_only_once_it_has_served(lab, shards):
    unit = {"SHARDFEED_SERVED_MARK": str(lab.folder / "mark")}
    assert run(SERVER, lab.folder / "absent", listen="127.0.0.1:0", env=unit).returncode == os.EX_CONFIG
    lab.serve(shards, env=unit).pull()
    assert run(SERVER, lab.folder / "absent", listen="127.0.0.1:0", env=unit).returncode == 1


def test_the_journal_gets_each_lines_priority(lab, shards):
    config = replace(lab.folder / "c.toml", dataset_tables(sound=shards, other="mistyped"))
    as_journal = ["sh", "-c", 'JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec "$@"', "-"]
    daemon = lab.serve(config=config, under=as_journal, memory="900T")
    for line in ("<3>error: dataset 'other'", "<6>info: dataset 'sound'", "<4>warning: 'memory' is 900.0 TiB"):
        await_log(daemon, line)
    inherited = lab.serve(config=config, env={"JOURNAL_STREAM": "1:2"})
    await_log(inherited, " error: dataset 'other'")
    assert "<" not in inherited.log


def test_errors_name_a_closed_socket_a_hidden_tmp_and_a_read_only_cache(lab, shards):
    address = f"unix:{lab.folder}/socket"
    lab.serve(shards, listen=address)
    (lab.folder / "socket").chmod(0)
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    assert "may not open the socket" in error_line(
        run(*unprivileged, CLIENT, "status", server=address, connect_timeout=1)
    )

    read_only = f'mount -t tmpfs -o ro none {lab.cache} && exec "$@"'
    daemon = lab.serve(shards, under=[*in_namespaces("mount"), "sh", "-c", read_only, "-"])
    await_log(daemon, "ReadWritePaths=")

    private = lab.folder / "systemd-private-1/tmp"
    private.mkdir(parents=True)
    (private / "build").mkdir()  # The programs may lie under /tmp too.
    hide = f'mount --bind {BUILD} {private}/build && mount --rbind {private} /tmp && exec "$@"'
    inside = [*in_namespaces("mount"), "sh", "-c", hide, "-", "/tmp/build/bin/shardfeed-server"]
    hidden = run(*inside, "/tmp/data.h5", cache_dir="")
    assert "systemd hides the host's /tmp" in error_line(hidden)


def test_the_page_shows_jobs_ranks_and_datasets_and_names_stay_text(lab, shards):
    tokens = write_tokens(lab.folder / "tokens.toml", admin="*")
    daemon = lab.serve(config=dataset_tables(default=shards, other="<b>gone"), tokens=tokens, metrics="127.0.0.1:0")
    daemon.access = {"token": secret("admin")}
    name = '<img src=x onerror="document.title=1"></h3>'
    ranks = [daemon.start_pull(job=name, rank=rank, world_size=4, **ENDLESS) for rank in range(3)]
    for client in ranks:
        read_batches(client, 1)
    ranks[1].send_signal(signal.SIGKILL)
    await_log(daemon, "died or left")

    def page(password):
        command = [need_program("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server"]
        command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        command += [f"--user-data-dir={lab.folder / password}", "--virtual-time-budget=1500", "--dump-dom"]
        return run(
            *command, f"http://anybody:{password}@{metrics_address(daemon)}/", env={"HOME": str(lab.folder)}
        ).stdout

    shown = page(secret("admin"))
    assert f"<h3>{html.escape(name, quote=False)}</h3>" in shown
    assert ("<img" in shown.replace("&lt;img", ""), "<b>" in shown, "<title>shardfeed</title>" in shown) == (
        False,
        False,
        True,
    )
    kinds = re.findall(r'class="rank (\w+)" title="rank \d', shown)
    assert (len(kinds), kinds[1], kinds[3], "dead" in kinds[::2]) == (4, "dead", "missing", False)
    assert re.search(r'<polyline points="0,\S+ 1,', shown)
    assert "<td>default</td><td>ready</td><td>1,000</td>" in shown
    assert "<td>other</td><td>failed</td>" in shown
    assert re.findall(r"""(?:src|href)=["']([^"']*)""", shown) == ["page.js"]
    assert "Datasets" not in page("wrong")


def test_prometheus_scrapes_by_the_configuration_and_answers_the_dashboard(lab, shards, authority):
    tokens = write_tokens(lab.folder / "tokens.toml", admin="*")
    daemon = lab.serve(shards, tokens=tokens, metrics="127.0.0.1:0", **authority.issue("server", hosts="DNS:shardfeed"))
    access = {"token": secret("admin"), "tls_ca": authority.path, "tls_server_name": "shardfeed"}
    lab.start(words(CLIENT, "pull", "default", server=daemon.address, **access, **ENDLESS))
    scrape = (ROOT / "deploy/prometheus/scrape.yml").read_text().replace("127.0.0.1:50552", metrics_address(daemon))
    for name, text in {
        "prometheus.yml": yaml.safe_dump({**yaml.safe_load(scrape), "global": {"scrape_interval": "1s"}}),
        "alerts.yml": (ROOT / "deploy/prometheus/alerts.yml").read_text(),
        "shardfeed-ca.crt": authority.path.read_text(),
        "shardfeed-token": secret("admin"),
    }.items():
        (lab.folder / name).write_text(text)
    port = free_port()
    flags = [f"--config.file={lab.folder}/prometheus.yml", f"--storage.tsdb.path={lab.folder}/series"]
    lab.start([need_program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}", "--log.level=error"])

    def series(query):
        query = query.replace("$instance", ".*").replace("$__rate_interval", "1m")
        url = f"http://127.0.0.1:{port}/api/v1/query"
        answer = run(need_program("curl"), "--fail", "--noproxy", "*", url, "--data-urlencode", f"query={query}")
        return json.loads(answer.stdout)["data"]["result"] if answer.returncode == 0 else []

    dashboard = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
    for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
        (first, *_) = wait_until(lambda target=target: series(target["expr"]), f"{target['expr']} has an answer")
        assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(first["metric"])
    assert series("shardfeed_build_info")[0]["metric"]["job"] == "shardfeed"
