"""Listings that take long, and filling the cache ahead."""

import signal

import numpy as np
import pytest

from harness import error_line, wait_until


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for number in range(1010):
        np.save(folder / f"{number}.npy", [number])
    return folder


def is_listing(seen):
    return "prefix" in seen.query or "/tree/" in seen.path


def is_later_page(seen):
    return bool({"continuation-token", "pageToken", "cursor"} & seen.query.keys())


@pytest.mark.parametrize("store", ["minio", "gcs", "hub"])
def test_a_listing_and_an_indexing_show_progress_and_go_on_after_a_restart(lab, request, proxies, many, store):
    server = request.getfixturevalue(store)
    place, port = server.publish(many), getattr(server, "port", None) or server.server_port
    proxy = proxies(port, lambda each: each.stall() if is_later_page(each.seen) else each.forward())
    env = {name: value.replace(f"http://127.0.0.1:{port}", proxy.url) for name, value in place.env.items()}
    address, url = f"unix:{lab.folder}/socket", f"{place.url}/*.npy"

    def stop_at(progress):
        daemon = lab.launch(url, env=env, listen=address, cache_size="0")
        daemon.address = address
        wait_until(lambda: progress in daemon.command("datasets").stdout, f"it says '{progress}'")
        daemon.stop(signal.SIGKILL)
        listed = [is_later_page(seen) for seen in proxy.seen if is_listing(seen)]
        proxy.seen.clear()
        return listed

    assert not stop_at("1,000 names listed")[0]
    proxy.behave = lambda each: each.stall() if each.seen.route.endswith(("/999.npy", "%2F999.npy")) else each.forward()
    assert all(stop_at("1,009 of 1,010 files done"))
    proxy.behave = lambda each: each.forward()
    daemon = lab.serve(url, env=env)
    if store != "hub":  # Whose commit never changes.
        assert not is_later_page(next(filter(is_listing, proxy.seen)))
    assert daemon.everything()["data"].tolist() == list(range(1010))


def test_warm_fetches_what_the_fields_need_on_every_replica(lab, minio, noise):
    place = minio.publish(noise)
    daemons = [lab.serve(place.url, env=place.env, cache_dir=lab.folder / name) for name in "ab"]
    result = daemons[0].command("warm", "default", fields="x", server=",".join(each.address for each in daemons))
    assert result.stdout.count("are in the disk cache") == 2, result.stderr
    for daemon in daemons:
        fetched = daemon.remote()["bytes_fetched"]
        assert 6_000_000 < fetched < 8_000_000
        daemon.pull(fields="x", shuffle="global", values=False)
        assert daemon.remote()["bytes_fetched"] == fetched
    assert daemon.command("warm", "default").returncode == 0
    fetched = daemon.remote()["bytes_fetched"]
    daemon.pull(values=False)
    assert daemon.remote()["bytes_fetched"] == fetched


def test_warm_says_what_it_cannot_do(lab, minio, noise):
    place = minio.publish(noise)
    daemon = lab.serve(place.url, env=place.env, cache_size="8M")
    assert "--cache-size" in error_line(daemon.command("warm", "default"))
    assert daemon.remote()["bytes_fetched"] < 2_000_000
    assert "there is no dataset 'other'" in error_line(daemon.command("warm", "other"))
    assert "nothing to fetch" in lab.serve(noise).command("warm", "default").stdout
