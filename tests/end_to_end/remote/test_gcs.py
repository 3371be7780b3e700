"""Google Cloud Storage, through a mock of it."""

import gzip
import itertools
import json
import sys

import pytest

from harness import succeed, wait_until
from mock_gcs import SECRET

KINDS = ["service_account", "authorized_user", "impersonated_service_account", "external_account"]


def config(gcs, place, settings=""):
    return f'[dataset.default]\nfiles = "{place.url}"\nremote.endpoint = "{gcs.url}"\n{settings}'


def assert_serves(daemon):
    assert daemon.everything()["x"].tolist() == [1, 2, 3]
    assert SECRET not in daemon.log + json.dumps([daemon.admin("ListDatasets"), daemon.admin("GetStatus")])


def test_googles_own_client_works_against_the_mock(gcs, tmp_path):
    for name in [*(f"d/{i}" for i in range(1001)), "d/e/é +.bin"]:
        gcs.put("private", name, name.encode())
    gcs.put("private", "packed", gzip.compress(b"expanded"), "gzip")
    gcs.private.add("private")
    impersonated = gcs.credentials("impersonated_service_account", tmp_path)
    files = [
        impersonated["source_credentials"],
        impersonated,
        gcs.credentials("authorized_user", tmp_path),
        gcs.credentials("external_account", tmp_path),
    ]
    code = """if True:
        import json, sys
        from google.api_core import exceptions
        from google.auth import compute_engine, iam, identity_pool, impersonated_credentials
        from google.cloud import storage
        from google.oauth2 import credentials as users, service_account
        url, (key, impersonated, user, external) = sys.argv[1], json.loads(sys.argv[2])
        iam._build_iam_endpoint = lambda *_, **__: impersonated["service_account_impersonation_url"]  # Or only https.
        def bucket(who):
            return storage.Client("lab", who, client_options={"api_endpoint": url}).bucket("private")
        def error_of(call, **options):
            try:
                call(**options)
            except exceptions.GoogleAPICallError as error:
                return error.code
        everybody = [
            account := service_account.Credentials.from_service_account_info(key),
            impersonated_credentials.Credentials(account, key["client_email"], ["read"]),
            users.Credentials(None, **{name: value for name, value in user.items() if name != "type"}),
            identity_pool.Credentials.from_info(external),
            compute_engine.Credentials(universe_domain="googleapis.com"),
        ]
        listing = (own := bucket(account)).list_blobs(prefix="d/", delimiter="/")
        blob = own.get_blob("d/e/é +.bin")
        print(json.dumps([
            [bucket(who).blob("d/7").download_as_text() for who in everybody],
            len(list(listing)), list(listing.prefixes),
            blob.download_as_bytes(start=2, end=3, if_generation_match=blob.generation).decode(),
            own.blob("packed").download_as_text(),
            error_of(blob.download_as_bytes, if_generation_match=1),
            error_of(own.blob("absent").download_as_bytes)]))"""
    host = gcs.url.removeprefix("http://")
    # Whatever it might ask of another host comes to the mock, as to a proxy.
    env = {
        "GCE_METADATA_HOST": host,
        "GCE_METADATA_IP": host,
        "http_proxy": gcs.url,
        "https_proxy": gcs.url,
        "no_proxy": "127.0.0.1",
    }
    answers = json.loads(succeed(sys.executable, "-c", code, gcs.url, json.dumps(files), env=env))
    assert answers == [["d/7"] * 5, 1001, ["d/e/"], "e/", "expanded", 412, 404]


@pytest.mark.parametrize("kind", KINDS)
def test_application_default_credentials(lab, gcs, small, tmp_path, kind):
    place, path = gcs.publish(small, private=True), tmp_path / "application_default_credentials.json"
    path.write_text(json.dumps(gcs.credentials(kind, tmp_path)))
    assert_serves(lab.serve(config=config(gcs, place), env={"GOOGLE_APPLICATION_CREDENTIALS": str(path)}))
    assert_serves(lab.serve(config=config(gcs, place), env={"CLOUDSDK_CONFIG": str(tmp_path)}))
    assert_serves(lab.serve(config=config(gcs, place, f'remote.credentials_file = "{path.name}"')))

    gcs.credentials("service_account", tmp_path)  # It has another key from now on.
    for each in (path, tmp_path / "identity"):
        each.write_text(each.read_text().replace(SECRET, SECRET + "x") if each.exists() else "")
    error = lab.refusal(config=config(gcs, place), env={"CLOUDSDK_CONFIG": str(tmp_path)})
    assert "invalid_grant" in error
    assert SECRET not in error


@pytest.mark.parametrize(
    ("contents", "error"),
    [
        (SECRET, "not JSON"),
        ('{"type": "other"}', "type is not supported"),
        (f'{{"type": "service_account", "private_key": "{SECRET}"}}', "not an RSA key"),
    ],
)
def test_a_bad_file_of_credentials_is_named_and_not_shown(lab, gcs, small, contents, error):
    (lab.folder / "key.json").write_text(contents)
    refusal = lab.refusal(config=config(gcs, gcs.publish(small), 'remote.credentials_file = "key.json"'))
    assert "key.json" in refusal
    assert error in refusal
    assert SECRET not in refusal


def test_access_tokens(lab, gcs, noise, small):
    place = gcs.publish(small, private=True)
    assert_serves(lab.serve(config=config(gcs, place), env={"CLOUDSDK_AUTH_ACCESS_TOKEN": gcs.issue()}))
    error = lab.refusal(config=config(gcs, place, f'remote.bearer_token = "{SECRET}"'))
    assert "check that they are current" in error
    assert SECRET not in error

    (lab.folder / "token").write_text(gcs.issue() + "\n")
    daemon = lab.serve(config=config(gcs, gcs.publish(noise, private=True), 'remote.bearer_token_file = "token"'))
    gcs.tokens.clear()
    (lab.folder / "token").write_text(gcs.issue())
    assert len(daemon.everything(values=False).ids) == 3000


def test_a_token_is_renewed_before_it_expires(lab, gcs, noise, tmp_path):
    gcs.lifetime = 4
    (tmp_path / "key.json").write_text(json.dumps(gcs.credentials("service_account", tmp_path)))
    daemon = lab.serve(config=config(gcs, gcs.publish(noise, private=True), 'remote.credentials_file = "key.json"'))
    first, places = gcs.ranges()[-1].headers["authorization"], itertools.count(0, 3)

    def is_renewed():
        daemon.pull(fields="y", skip_samples=next(places), max_samples=1)
        return gcs.ranges()[-1].headers["authorization"] != first

    wait_until(is_renewed, "the token is renewed")


def test_the_instance_is_asked_only_if_the_configuration_says_so(lab, gcs, small):
    place, env = gcs.publish(small, private=True), {"GCE_METADATA_HOST": gcs.url.removeprefix("http://")}
    assert "set remote.instance_credentials = true" in lab.refusal(config=config(gcs, place), env=env)
    assert not any("computeMetadata" in seen.path for seen in gcs.seen)
    assert_serves(lab.serve(config=config(gcs, place), env={**env, "SHARDFEED_INSTANCE_CREDENTIALS": "1"}))
    assert_serves(
        lab.serve(
            config=config(gcs, place, f'remote.instance_credentials = true\nremote.instance_endpoint = "{gcs.url}"')
        )
    )


def test_what_is_missing_is_named(lab, gcs, small):
    place = gcs.publish(small)
    assert "b.h5: it does not exist (HTTP 404 notFound)" in lab.refusal(f"{place.url}/b.h5", env=place.env)
    assert "the bucket's" in lab.refusal("gs://absent/*.h5", env=place.env)
    assert "no file matches" in lab.refusal(f"{place.url}/b*.h5", env=place.env)


@pytest.mark.parametrize("obeys_conditions", [True, False])
def test_ranges_are_tied_to_the_generation(lab, gcs, noise, obeys_conditions):
    place, gcs.obeys_conditions = gcs.publish(noise), obeys_conditions
    daemon = lab.serve(place.url, env=place.env)
    gcs.put(place.url.split("/")[2], "in/part-1.h5", (noise / "part-1.h5").read_bytes()[::-1])
    assert "part-1.h5: the object was replaced" in daemon.refusal()
    assert all("ifGenerationMatch" in seen.query for seen in gcs.ranges())
