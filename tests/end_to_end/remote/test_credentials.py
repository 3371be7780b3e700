"""Where keys and tokens come from, and where they never go."""

import datetime
import itertools
import json
import urllib.parse

import pytest

from harness import wait_until
from stores import ACCESS_KEY, KEYS, SECRET_KEY

TOKEN = "never-show-this-token"


@pytest.fixture
def url(minio, small):
    return minio.publish(small).url + "/a.h5"


@pytest.fixture
def home(minio, tmp_path):
    """Variables for a home folder whose .aws/ is empty."""
    (tmp_path / ".aws").mkdir()
    files = {"AWS_CONFIG_FILE": "", "AWS_SHARED_CREDENTIALS_FILE": ""}
    return {"HOME": str(tmp_path), "AWS_ENDPOINT_URL_S3": minio.endpoint, **files}


def profile(name, keys):
    names = {"AccessKeyId": "access_key_id", "SecretAccessKey": "secret_access_key", "SessionToken": "session_token"}
    return f"[{name}]\n" + "".join(f"aws_{names[key]} = {value}\n" for key, value in keys.items())


def assert_serves(daemon):
    assert daemon.everything()["x"].tolist() == [1, 2, 3]


def in_seconds(seconds):
    return (datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)).isoformat()


def test_a_session_token_in_the_environment(lab, minio, url, home):
    keys = dict(zip([*KEYS, "AWS_SESSION_TOKEN"], minio.temporary_keys().values(), strict=True))
    assert_serves(lab.serve(url, env={**home, **keys}))
    assert "session token" in lab.refusal(url, env={**home, **keys, "AWS_SESSION_TOKEN": ""})


def test_profiles_and_keys_for_each_dataset(lab, minio, url, home, tmp_path):
    wrong = {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": "wrong"}
    (tmp_path / ".aws/credentials").write_text(profile("default", wrong) + profile("lab", minio.temporary_keys()))
    right = {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY}
    (tmp_path / ".aws/config").write_text(profile("profile other", right) + f"endpoint_url = {minio.endpoint}\n")
    assert_serves(lab.serve(url, env={**home, "AWS_PROFILE": "lab"}))
    assert "check the secret key" in lab.refusal(url, env=home)
    assert "'absent' is in neither" in lab.refusal(url, env={**home, "AWS_PROFILE": "absent"})
    daemon = lab.serve(
        config=f"""
            [dataset.by_profile]
            files = "{url}"
            remote.profile = "other"
            [dataset.by_keys]
            files = "{url}"
            remote.endpoint = "{minio.endpoint}"
            remote.access_key_id = "{ACCESS_KEY}"
            remote.secret_access_key = "{SECRET_KEY}"
            [dataset.anonymous]
            files = "{url}"
            remote = {{ endpoint = "{minio.endpoint}", anonymous = true }}""",
        env={**home, "AWS_ENDPOINT_URL_S3": ""},
    )
    assert daemon.everything("by_profile") == daemon.everything("by_keys")
    assert "access is denied" in daemon.refusal("anonymous")
    assert SECRET_KEY not in daemon.log + json.dumps([daemon.admin("ListDatasets"), daemon.admin("GetStatus")])


def test_without_credentials_access_is_anonymous(lab, minio, url, home):
    assert "no credentials were found" in lab.refusal(url, env=home)
    bucket = url.split("/")[2]
    allow = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{bucket}/*"}
    minio.s3.put_bucket_policy(Bucket=bucket, Policy=json.dumps({"Version": "2012-10-17", "Statement": [allow]}))
    assert_serves(lab.serve(url, env=home))


def test_what_is_missing_is_named(lab, url, home):
    env = {**home, **KEYS}
    assert "the bucket's name" in lab.refusal("s3://no-such-bucket/a.h5", env=env)
    assert "b.h5: it does not exist (HTTP 404" in lab.refusal(url.replace("a.h5", "b.h5"), env=env)
    assert "no file matches" in lab.refusal(url.replace("a.h5", "b*.h5"), env=env)


class Rotation:
    """A proxy to MinIO that takes only the session tokens in `valid`."""

    def __init__(self, minio, proxies, noise, home):
        self.minio, self.valid = minio, []
        self.url = minio.publish(noise).url
        self.proxy = proxies(minio.port, self.behave)
        self.env = {**home, "AWS_ENDPOINT_URL_S3": self.proxy.url}

    def issue(self):
        keys = self.minio.temporary_keys()
        self.valid.append(keys["SessionToken"])
        return keys

    def behave(self, exchange):
        if exchange.seen.headers.get("x-amz-security-token") in self.valid:
            return exchange.forward()
        exchange.answer(400, body=b"<Error><Code>ExpiredToken</Code></Error>")

    def wait_for_new_token(self, daemon):
        """Reads a little that is not cached, again and again."""
        first, places = self.proxy.seen[0].headers["x-amz-security-token"], itertools.count(0, 3)

        def is_renewed():
            daemon.pull(fields="y", shuffle="block", skip_samples=next(places), max_samples=1)
            return self.proxy.seen[-1].headers["x-amz-security-token"] != first

        wait_until(is_renewed, "the keys are renewed")


@pytest.fixture
def rotation(minio, proxies, noise, home):
    return Rotation(minio, proxies, noise, home)


def test_the_credentials_file_is_read_again(lab, rotation, tmp_path):
    (tmp_path / ".aws/credentials").write_text(profile("default", rotation.issue()))
    daemon = lab.serve(rotation.url, env=rotation.env)
    rotation.valid.clear()
    (tmp_path / ".aws/credentials").write_text(profile("default", rotation.issue()))
    assert len(daemon.everything(values=False).ids) == 3000


def test_web_identity_is_renewed_before_it_expires(lab, rotation, proxies, tmp_path):
    def answer(exchange):
        token.write_text("second\n")
        keys = {**rotation.issue(), "Expiration": in_seconds(4)}
        body = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        exchange.answer(200, body=f"<Response><Result><Credentials>{body}</Credentials></Result></Response>".encode())

    sts, token = proxies(behave=answer), tmp_path / "token"
    token.write_text("first\n")
    env = {**rotation.env, "AWS_WEB_IDENTITY_TOKEN_FILE": str(token), "AWS_ENDPOINT_URL_STS": sts.url}
    env["AWS_ROLE_ARN"] = "arn:aws:iam::1:role/reader"
    daemon = lab.serve(rotation.url, env=env)
    rotation.wait_for_new_token(daemon)
    forms = [urllib.parse.parse_qs(seen.body.decode()) for seen in sts.seen]
    assert [forms[0]["WebIdentityToken"], forms[-1]["WebIdentityToken"]] == [["first"], ["second"]]
    assert forms[0]["Action"] == ["AssumeRoleWithWebIdentity"]
    assert forms[0]["RoleArn"] == [env["AWS_ROLE_ARN"]]

    sts.behave = lambda each: each.answer(
        403, body=b"<Error><Code>AccessDenied</Code><Message>second</Message></Error>"
    )
    error = lab.refusal(rotation.url, env=env)
    assert "trust policy" in error
    assert "second" not in error


def test_a_credential_process_is_run_again_before_its_keys_expire(lab, rotation, tmp_path):
    keys = tmp_path / "my keys.json"
    (tmp_path / ".aws/config").write_text(f'[default]\ncredential_process = cat "{keys}"\n')
    keys.write_text(json.dumps({"Version": 1, **rotation.issue(), "Expiration": in_seconds(4)}))
    daemon = lab.serve(rotation.url, env=rotation.env)
    keys.write_text(json.dumps({"Version": 1, **rotation.issue()}))
    rotation.wait_for_new_token(daemon)

    keys.write_text(f'{{"SecretAccessKey": "{SECRET_KEY}"')
    error = lab.refusal(rotation.url, env=rotation.env)
    assert "credential_process" in error
    assert SECRET_KEY not in error


def test_a_signed_url_is_used_and_never_shown(lab, minio, url):
    signed = minio.s3.generate_presigned_url("get_object", {"Bucket": url.split("/")[2], "Key": "in/a.h5"})
    daemon = lab.serve(signed)
    assert daemon.everything(sources=True)["source_file"].tolist() == [b"a.h5"] * 3
    error = lab.refusal(signed + "0")
    assert "signature has not expired" in error
    shown = error + daemon.log + json.dumps(daemon.admin("ListDatasets")) + lab.inspect(signed)
    assert "a.h5" in shown
    assert "X-Amz" not in shown
    for cached in filter(lambda path: path.is_file(), lab.cache.rglob("*")):
        assert b"X-Amz" not in cached.read_bytes()


def test_http_secrets_are_not_sent_on_to_another_host(lab, proxies, nginx, small, tmp_path):
    path = f"/{nginx.publish(small).url.rpartition('/')[2]}/a.h5"
    mirror = proxies(nginx.port)

    def redirect(exchange):
        if exchange.seen.headers.get("authorization") != f"Bearer {TOKEN}":
            return exchange.answer(401)
        exchange.answer(302, {"location": path if exchange.path == "/a.h5" else f"{mirror.url}{path}?signature=hidden"})

    gate = proxies(behave=redirect)
    assert "remote.bearer_token" in lab.refusal(f"{gate.url}/a.h5")
    (tmp_path / "token").write_text(TOKEN + "\n")
    settings = 'remote = { bearer_token_file = "token", headers = { X-Api-Key = "hidden" } }'
    config = f'[dataset.default]\nfiles = "{gate.url}/a.h5"\n{settings}'
    gate.seen.clear()
    assert_serves(lab.serve(config=config))
    assert all(seen.headers["x-api-key"] == "hidden" for seen in gate.seen)
    assert mirror.seen
    assert not any({"authorization", "x-api-key"} & seen.headers.keys() for seen in mirror.seen)

    mirror.behave = lambda exchange: exchange.answer(403, body=exchange.path.encode())
    assert "hidden" not in lab.refusal(config=config)


def test_a_login_in_a_url_is_used_and_never_shown(lab, proxies):
    gate = proxies(behave=lambda exchange: exchange.answer(403))
    assert TOKEN not in lab.refusal(gate.url.replace("//", f"//user:{TOKEN}@") + "/a.h5")
    assert gate.seen[0].headers["authorization"].startswith("Basic ")
