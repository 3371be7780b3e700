"""Servers and networks that misbehave, through a proxy."""

import itertools
import shutil
import threading
import time
from collections import Counter

import pytest

from harness import Lab, error_line, free_port, wait_until, write
from proxy import Exchange

EPOCH = {"batch_size": 100, "seed": 5, "shuffle_bytes": "2M", "values": False}


@pytest.fixture(scope="module")
def expected(noise, tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("expected"))
    batches = lab.serve(noise).pull(**EPOCH)
    lab.close()
    return batches


@pytest.fixture(scope="module")
def path(noise, nginx):
    return "/" + nginx.publish(noise).url.rpartition("/")[2]


@pytest.fixture
def proxy(proxies, nginx):
    return proxies(nginx.port)


def config(url, settings=""):
    return f'[dataset.default]\nfiles = "{url}/part-{{0..2}}.h5"\n{settings}'


def every_third(fault):
    """Returns the behaviour, and a list of the requests that met the fault."""
    numbers, struck = itertools.count(), []

    def behave(exchange):
        if next(numbers) % 3:
            return exchange.forward()
        struck.append(exchange.seen)
        fault(exchange)

    return behave, struck


def with_other_range(choose):
    """`choose` takes the range's first byte and its bytes, and gives others."""

    def fault(exchange):
        status, headers, body = exchange.ask_upstream()
        if status == 206 and len(body) > 1:
            first, body = choose(exchange.seen.span[0], body)
            size = headers["content-range"].partition("/")[2]
            headers.update(
                {"content-range": f"bytes {first}-{first + len(body) - 1}/{size}", "content-length": len(body)}
            )
        exchange.answer(status, headers, body)

    return fault


FAULTS = {
    "reset": Exchange.reset,
    "short body": Exchange.cut_short,
    "timeout": Exchange.stall,
    "wrong range": with_other_range(lambda first, body: (first + 1, body[1:])),
    "half of the range": with_other_range(lambda first, body: (first, body[: len(body) // 2])),
    **{
        str(code): lambda exchange, code=code: exchange.answer(code, body=b"sorry")
        for code in (429, 500, 502, 503, 504)
    },
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("store", ["nginx", "minio", "gcs", "hub"])
def test_an_epoch_has_the_local_bytes(lab, request, proxies, noise, expected, store, fault):
    """Listings meet the fault too."""
    server, (behave, struck) = request.getfixturevalue(store), every_third(FAULTS[fault])
    place, port = server.publish(noise), getattr(server, "port", None) or server.server_port
    own, front = f"http://127.0.0.1:{port}", proxies(port, behave).url
    if store == "hub":
        server.cdn_url = proxies(server.cdn.server_port, behave).url
    env = {name: value.replace(own, front) for name, value in place.env.items()}
    settings = f'[dataset.default]\nfiles = "{place.url.replace(own, front)}/*.h5"\nremote.timeout_seconds = 1'
    daemon = lab.serve(config=settings, env=env)
    assert struck
    struck.clear()
    assert daemon.pull(**EPOCH) == expected
    assert struck


def test_retry_after_is_waited_for(lab, proxy, path):
    proxy.behave = lambda each: each.answer(429, {"retry-after": "1"}) if len(proxy.seen) == 1 else each.forward()
    lab.serve(f"{proxy.url}{path}/part-0.h5")
    assert proxy.seen[1].time - proxy.seen[0].time >= 1


def test_an_outage_of_a_minute_is_outlasted(lab, proxy, path, expected):
    daemon = lab.serve(config=config(proxy.url + path))
    end = time.monotonic() + 61
    proxy.behave = lambda each: each.reset() if time.monotonic() < end else each.forward()
    client = daemon.start_pull(**EPOCH)
    assert len(client.stdout.readlines()) == len(expected)
    assert client.wait() == 0
    assert "is being tried again" in daemon.log
    tries = Counter((seen.path, seen.headers.get("range")) for seen in proxy.seen)
    assert 1 < max(tries.values()) < 40  # The shortest pauses that the backoff can draw allow about 32.


def test_a_longer_outage_is_an_error_and_the_daemon_goes_on(lab, proxy, path, expected):
    daemon = lab.serve(config=config(proxy.url + path, "remote.retry_seconds = 1"))
    proxy.behave = FAULTS["503"]
    error = daemon.refusal()
    assert "HTTP 503" in error
    assert "remote.retry_seconds" in error
    proxy.behave = Exchange.forward
    wait_until(lambda: daemon.command("pull", "default").returncode == 0, "the last tries in the outage have ended")
    assert daemon.pull(**EPOCH) == expected


def test_a_straggler_is_sent_again(lab, proxy, path, expected):
    daemon = lab.serve(config=config(proxy.url + path, "remote.timeout_seconds = 600"))
    numbers = itertools.count()
    proxy.behave = lambda each: each.stall() if next(numbers) == 5 else each.forward()
    assert daemon.pull(**EPOCH) == expected
    assert daemon.remote()["twins"] >= 1
    assert daemon.remote()["retries"] == 0


def test_requests_overlap_on_reused_connections(lab, proxy, path, expected):
    daemon = lab.serve(config=config(proxy.url + path))
    together, numbers = threading.Barrier(4, timeout=30), itertools.count()

    def behave(exchange):
        if next(numbers) < 4:
            together.wait()
        exchange.forward()

    proxy.behave = behave
    assert daemon.pull(**EPOCH) == expected
    assert not together.broken
    # The epoch is a few long requests at once. These come one after another, so each can take a connection up again.
    uncached = lab.serve(config=config(proxy.url + path), cache_dir="")
    for sample in range(0, 3000, 30):
        uncached.pull(fields="y", ids=sample)
    assert len({seen.connection for seen in proxy.seen}) < len(proxy.seen) / 2


@pytest.mark.parametrize(("status", "advice"), [(403, "who may read it"), (404, "check the URL")])
def test_refusals_are_not_retried(lab, proxy, noise, status, advice):
    proxy.behave = lambda exchange: exchange.answer(status)
    daemon = lab.serve(noise, config=f'[dataset.refused]\nfiles = "{proxy.url}/part.h5"')
    error = daemon.refusal("refused")
    assert f"{proxy.url}/part.h5" in error
    assert f"HTTP {status}" in error
    assert advice in error
    tries = Counter(seen.method for seen in proxy.seen)
    assert list(tries) == ["HEAD", "GET"]
    assert daemon.remote()["retries"] == 0
    assert tries.total() <= 2 + daemon.remote()["twins"]


def test_a_server_that_was_never_there_fails_soon(lab):
    assert "check the address" in lab.refusal(f"http://127.0.0.1:{free_port()}/part.h5")


@pytest.mark.parametrize("store", ["nginx", "minio", "a server that ignores If-Match"])
def test_a_replaced_object_is_an_error(lab, request, proxies, noise, rng, store):
    server = request.getfixturevalue("minio" if store == "minio" else "nginx")
    place = server.publish(noise)
    url = place.url
    if store not in ("nginx", "minio"):
        proxy = proxies(server.port, lambda exchange: exchange.forward(**{"if-match": None}))
        url = f"{proxy.url}/{url.rpartition('/')[2]}"
    daemon = lab.serve(config=config(url), env=place.env)
    other = (noise / "part-2.h5").read_bytes()[:-1] + b"??"
    if store == "minio":
        server.s3.put_object(Bucket=url.split("/")[2], Key="in/part-1.h5", Body=other)
    else:
        (server.root / url.rpartition("/")[2] / "part-1.h5").write_bytes(other)
    assert "part-1.h5: the object was replaced" in daemon.refusal()
    daemon.stop()


def test_a_new_version_is_not_served_from_the_cache(lab, minio, tmp_path):
    place = minio.publish(write(tmp_path / "data" / "a.h5", x=[1, 2]).parent)
    assert lab.serve(place.url, env=place.env).everything()["x"].tolist() == [1, 2]
    newer = write(tmp_path / "b.h5", x=[3, 4]).read_bytes()
    minio.s3.put_object(Bucket=place.url.split("/")[2], Key="in/a.h5", Body=newer)
    assert lab.serve(place.url, env=place.env).everything()["x"].tolist() == [3, 4]


def test_a_server_that_ignores_ranges_is_asked_once_for_each_file(lab, proxy, path, noise, expected):
    daemon = lab.serve(config=config(f"{proxy.url}/no-ranges{path}"))
    assert daemon.pull(**EPOCH) == expected
    assert len([seen for seen in proxy.seen if seen.method == "GET" and "range" not in seen.headers]) == 3
    shutil.rmtree(lab.cache)
    assert daemon.pull(**EPOCH) == expected
    error = lab.refusal(config=config(f"{proxy.url}/no-ranges{path}"), cache_size="1M", cache_dir=lab.folder / "small")
    assert "ignores Range" in error
    assert "--cache-size" in error


def test_readers_that_wait_together_for_a_file_with_no_ranges_and_no_room_all_fail(lab, proxy, path):
    daemon = lab.serve(config=config(proxy.url + path), cache_size="1M", threads=8)
    proxy.behave = lambda exchange: exchange.forward(range=None)
    job = {"fields": "y", "shuffle": "none", "skip_samples": 500, "batch_size": 1, "steps": 1}
    for _ in range(10):
        for client in [daemon.start_pull(job=f"job-{number}", **job) for number in range(8)]:
            batches, error = client.communicate()
            assert (batches, "ignores Range" in error) == ("", True)


def test_one_whole_answer_to_a_range_request_changes_nothing(lab, proxy, path, expected):
    daemon = lab.serve(config=config(proxy.url + path), cache_size="1M")
    numbers = itertools.count()
    proxy.behave = lambda exchange: exchange.forward(**{"range": None} if next(numbers) == 0 else {})
    assert daemon.pull(**EPOCH) == expected


@pytest.mark.parametrize("lacking", [["etag", "last-modified"], ["content-length", "content-range"]])
def test_a_server_that_tells_no_version_or_size_is_read_whole(lab, proxy, path, expected, lacking):
    def behave(exchange):
        status, headers, body = exchange.ask_upstream(range=None)
        exchange.send_response_only(status)
        for name in {"etag", "last-modified", "content-length"} - {*lacking}:
            exchange.send_header(name, headers[name])
        exchange.send_header("connection", "close")
        exchange.end_headers()
        exchange.wfile.write(body)

    proxy.behave = behave
    assert lab.serve(config=config(proxy.url + path)).pull(**EPOCH) == expected


def test_a_page_to_sign_in_is_not_data(lab, proxy):
    proxy.behave = lambda exchange: exchange.answer(200, {"etag": '"1"'}, b"<html>\n<h1>Sign in</h1>\n")
    assert "web page" in lab.refusal(f"{proxy.url}/a.txt", format="lines")
    assert "web page" in lab.refusal(f"{proxy.url}/a.bin", dtype="uint8")


def test_a_mistyped_url_is_not_shown(lab, proxy):
    proxy.behave = lambda exchange: exchange.answer(
        *(200, {"etag": '"1"'}, b"a.npy?sig=hush") if exchange.path == "/list" else (404,)
    )
    (lab.folder / "list").write_text(f'"{proxy.url}/a.npy?sig=hush"')
    for setting in (f'files = " {proxy.url}/a?hush"', 'files_from = "list"', f'files_from = "{proxy.url}/list"'):
        assert "hush" not in lab.refusal(config=f"[dataset.default]\n{setting}")


def test_tls_is_verified(lab, nginx, path):
    assert "remote.ca_file" in lab.refusal(f"https://127.0.0.1:{nginx.tls_port}{path}/part-0.h5")
    trusted = f'remote.ca_file = "{nginx.authority[0]}"'
    assert "not trusted" in lab.refusal(config=config(f"https://localhost:{nginx.tls_port}{path}", trusted))


def test_an_outage_of_one_store_leaves_other_jobs_their_decoding_ahead(lab, proxy, path, nginx, noise):
    others = {"local": noise, "remote": f"http://127.0.0.1:{nginx.port}{path}"}
    settings = "".join(f'\n[dataset.{name}]\nfiles = "{place}/part-{{0..2}}.h5"' for name, place in others.items())
    daemon = lab.serve(config=config(proxy.url + path, "remote.timeout_seconds = 600") + settings, threads=2)
    proxy.behave = Exchange.stall
    before = len(proxy.seen)
    daemon.start_pull(fields="x", batch_size=1)
    wait_until(lambda: len(proxy.seen) > before + 2, "the first job waits for its store")
    for name in others:
        # It takes no batch, so it needs only the chunks of its queue, and the rest are decoded ahead.
        daemon.start_pull(name, fields="x", batch_size=1, values=True)
        wait_until(lambda name=name: daemon.dataset(name).get("chunks_decoded") == "300", "its pool is decoded")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_wants_a_login_is_named_at_once(lab, proxies, scheme):
    proxy = proxies(behave=lambda exchange: exchange.answer(407, {"proxy-authenticate": 'Basic realm="lab"'}))
    through = dict.fromkeys(["http_proxy", "https_proxy"], proxy.url.replace("//", "//me:hush@"))
    error = lab.refusal(f"{scheme}://data.invalid/a.h5", env={**through, "no_proxy": "", "NO_PROXY": ""})
    assert "the proxy wants a login (HTTP 407)" in error
    assert "hush" not in error
    assert len(proxy.seen) == 1


def test_a_redirect_is_followed_once_for_each_file_and_again_when_its_address_is_refused(
    lab, proxies, proxy, path, expected
):
    signature = ["first"]
    origin = proxies(behave=lambda each: each.answer(302, {"location": f"{proxy.url}{each.path}?s={signature[0]}"}))
    proxy.behave = lambda each: each.forward() if each.seen.query["s"] == signature[0] else each.answer(403)
    daemon = lab.serve(config=config(origin.url + path), cache_dir="")

    def resolves():
        return sum(seen.method == "GET" for seen in origin.seen) - daemon.remote()["twins"]

    assert resolves() <= 3 < len(proxy.ranges())
    signature[0] = "second"
    assert daemon.pull(**EPOCH) == expected
    assert resolves() <= 6
    assert daemon.remote()["retries"] == 0


def test_a_client_can_leave_during_an_outage(lab, proxy, path):
    daemon = lab.serve(config=config(proxy.url + path, "remote.retry_seconds = 2"))
    proxy.behave = Exchange.reset
    assert "fails" in error_line(daemon.command("pull", "default"))
    assert daemon.stop() == 0
