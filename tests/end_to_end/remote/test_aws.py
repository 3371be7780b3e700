"""AWS as it is set up on real machines. MinIO gives keys and checks signatures, and botocore reads each setup too."""

import json
import sys

import pytest

from harness import succeed
from stores import ACCESS_KEY, KEYS, SECRET_KEY

TOKEN = "never-show-this-token"
ROLE = "arn:minio:iam:::role/reader"
OWN_KEYS = f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"


@pytest.fixture
def url(minio, small):
    return minio.publish(small).url + "/a.h5"


@pytest.fixture
def env(minio, tmp_path):
    return {
        "AWS_ENDPOINT_URL": minio.endpoint,
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def assert_both_read(lab, url, env, settings="", **options):
    code = """if True:
        import json, sys, boto3
        _, _, bucket, key = sys.argv[1].split("/", 3)
        print(boto3.client("s3").get_object(Bucket=bucket, Key=key, **json.loads(sys.argv[2]))["Body"].read()[1:4])"""
    assert "HDF" in succeed(sys.executable, "-c", code, url, json.dumps(options), env=env)
    daemon = lab.serve(config=f'[dataset.default]\nfiles = "{url}"\n{settings}', env=env, cache_dir="")
    assert daemon.everything()["x"].tolist() == [1, 2, 3]
    shown = daemon.log + json.dumps([daemon.admin("ListDatasets"), daemon.admin("GetStatus")])
    assert TOKEN not in shown
    assert SECRET_KEY not in shown


def agents_keys(minio):
    keys = minio.temporary_keys()
    keys["Token"] = keys.pop("SessionToken")
    return {**keys, "Code": "Success", "Expiration": "2100-01-01T00:00:00Z"}


@pytest.fixture
def agent(minio, proxies):
    """A container's, which wants TOKEN."""
    keys = agents_keys(minio)
    return proxies(
        behave=lambda each: (
            each.answer_json(keys)
            if each.seen.headers.get("authorization") == TOKEN
            else each.answer(401, body=TOKEN.encode())
        )
    )


@pytest.fixture
def instance(minio, proxies):
    """Version 2 of the metadata service."""
    answers = {"": "trainer", "trainer": json.dumps(agents_keys(minio))}  # Ahead, since botocore waits only a second.

    def behave(exchange):
        seen = exchange.seen
        if (seen.method, seen.path) == (
            "PUT",
            "/latest/api/token",
        ) and "x-aws-ec2-metadata-token-ttl-seconds" in seen.headers:
            return exchange.answer(200, body=TOKEN.encode())
        if seen.headers.get("x-aws-ec2-metadata-token") != TOKEN:
            return exchange.answer(401)
        exchange.answer(
            200, body=answers[seen.path.removeprefix("/latest/meta-data/iam/security-credentials/")].encode()
        )

    return proxies(behave=behave)


def test_container_credentials(lab, url, env, agent, tmp_path):
    env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{agent.url}/v1/credentials?id=hush"
    assert_both_read(lab, url, {**env, "AWS_CONTAINER_AUTHORIZATION_TOKEN": TOKEN})
    (tmp_path / "token").write_text(TOKEN)
    assert_both_read(lab, url, {**env, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(tmp_path / "token")})
    error = lab.refusal(url, env=env)
    assert "the task or the pod has a role" in error
    assert TOKEN not in error
    assert "hush" not in error


def test_a_containers_token_is_not_sent_in_the_clear_to_other_hosts(lab, url, env):
    assert "not trusted" in lab.refusal(url, env={**env, "AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://agent.invalid/"})


def test_the_instance_is_asked_only_if_the_configuration_says_so(lab, url, env, instance):
    env.update(AWS_EC2_METADATA_SERVICE_ENDPOINT=instance.url, AWS_EC2_METADATA_DISABLED="false")
    assert "set remote.instance_credentials = true" in lab.refusal(url, env=env)
    assert not instance.seen
    assert_both_read(lab, url, {**env, "SHARDFEED_INSTANCE_CREDENTIALS": "1"})
    assert_both_read(lab, url, env, f'remote = {{ instance_credentials = true, instance_endpoint = "{instance.url}" }}')
    instance.behave = lambda exchange: exchange.answer(404)
    assert "check that it has a role" in lab.refusal(url, env={**env, "SHARDFEED_INSTANCE_CREDENTIALS": "1"})


@pytest.mark.parametrize(
    "source",
    [
        f"source_profile = base\n[profile base]\n{OWN_KEYS}",
        f"source_profile = reader\n{OWN_KEYS}",
        "credential_source = Environment",
    ],
    ids=["another profile", "its own keys", "the environment"],
)
def test_a_profile_assumes_its_role(lab, minio, proxies, url, env, tmp_path, source):
    sts, store = (proxies(minio.port) for _ in range(2))
    (tmp_path / "config").write_text(
        f"[profile reader]\nrole_arn = {ROLE}\nexternal_id = lab-7\nduration_seconds = 1000\n{source}\n"
    )
    env.update(AWS_ENDPOINT_URL_STS=sts.url, AWS_ENDPOINT_URL_S3=store.url, AWS_DEFAULT_REGION="us-east-1")
    if "Environment" not in source:  # Or its keys would come before AWS_PROFILE.
        pod = {"AWS_WEB_IDENTITY_TOKEN_FILE": "/nonexistent", "AWS_ROLE_ARN": ROLE}
        assert_both_read(lab, url, {**env, **pod, "AWS_PROFILE": "reader"})
    daemon = lab.serve(config=f'[dataset.default]\nfiles = "{url}"\nremote.profile = "reader"', env={**env, **KEYS})
    assert daemon.everything()["x"].tolist() == [1, 2, 3]
    assert {(seen.form["RoleArn"], seen.form["ExternalId"], seen.form["DurationSeconds"]) for seen in sts.seen} == {
        (ROLE, "lab-7", "1000")
    }
    assert all("x-amz-security-token" in seen.headers for seen in store.seen)


def test_roles_are_chained_from_a_containers(lab, minio, proxies, url, env, agent, tmp_path):
    def grant(exchange):  # MinIO lets no temporary keys assume a role.
        keys = {**minio.temporary_keys(), "Expiration": "2100-01-01T00:00:00Z"}
        signers.append(exchange.seen.headers["authorization"].split("Credential=")[1].partition("/")[0])
        granted.append(keys["AccessKeyId"])
        body = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        exchange.answer(
            200,
            body=f"<AssumeRoleResponse><AssumeRoleResult><Credentials>{body}</Credentials></AssumeRoleResult></AssumeRoleResponse>".encode(),
        )

    signers, granted, sts = [], [], proxies(behave=grant)
    (tmp_path / "config").write_text(
        f"[default]\nrole_arn = {ROLE}-2\nsource_profile = task\n"
        f"[profile task]\nrole_arn = {ROLE}-1\ncredential_source = EcsContainer"
    )
    env.update(
        AWS_CONTAINER_CREDENTIALS_FULL_URI=agent.url,
        AWS_CONTAINER_AUTHORIZATION_TOKEN=TOKEN,
        AWS_ENDPOINT_URL_STS=sts.url,
        AWS_DEFAULT_REGION="us-east-1",
    )
    assert_both_read(lab, url, env)
    assert [seen.form["RoleArn"][-1] for seen in sts.seen] == list("1212")
    assert signers[1::2] == granted[::2]


@pytest.mark.parametrize(
    ("profile", "error"),
    [
        (f"role_arn = {ROLE}", "set one of source_profile and credential_source"),
        (f"role_arn = {ROLE}\nsource_profile = default", "round in a circle"),
        (f"role_arn = {ROLE}\nsource_profile = absent", "correct source_profile"),
        (f"role_arn = {ROLE}\ncredential_source = Environment", "its source has no keys"),
        (f"role_arn = {ROLE}\nsource_profile = default\nmfa_serial = a\n{OWN_KEYS}", "MFA"),
        (
            f"role_arn = {ROLE}\nsource_profile = default\n{OWN_KEYS.replace(SECRET_KEY, TOKEN)}",
            "the source's keys are current",
        ),
        ("services = absent", "no section [services absent]"),
    ],
)
def test_a_bad_profile_is_named(lab, url, env, tmp_path, profile, error):
    (tmp_path / "config").write_text(f"[default]\n{profile}\n")
    refusal = lab.refusal(url, env=env)
    assert error in refusal
    assert TOKEN not in refusal


def test_the_services_section_gives_each_endpoint(lab, minio, proxies, url, env, tmp_path):
    sts, store, wrong = proxies(minio.port), proxies(minio.port), proxies(behave=lambda exchange: exchange.answer(418))
    (tmp_path / "config").write_text(
        f"[services lab]\ns3 =\n  endpoint_url = {store.url}\nsts =\n  endpoint_url = {sts.url}\n\n"
        f"[default]\nservices = lab\nendpoint_url = {wrong.url}\nregion = us-east-1\n"
        f"role_arn = {ROLE}\nsource_profile = default\n{OWN_KEYS}"
    )
    del env["AWS_ENDPOINT_URL"]
    assert_both_read(lab, url, env)
    assert (len(sts.seen), wrong.seen) == (2, [])


def test_a_bucket_that_charges_its_readers(lab, minio, proxies, url, env):
    def behave(exchange):
        pays = (
            exchange.seen.headers.get("x-amz-request-payer") == "requester"
            and "x-amz-request-payer" in exchange.seen.headers["authorization"]
        )
        exchange.forward() if pays else exchange.answer(403, body=b"<Error><Code>AccessDenied</Code></Error>")

    env.update(KEYS, AWS_ENDPOINT_URL=proxies(minio.port, behave).url)
    assert "set remote.requester_pays" in lab.refusal(url, env=env)
    assert_both_read(lab, url, env, "remote.requester_pays = true", RequestPayer="requester")
    lab.serve(config=f'[dataset.default]\nfiles = "{url.replace("a.h5", "*")}"\nremote.requester_pays = true', env=env)


def test_the_region_is_taken_from_an_errors_body(lab, minio, proxies, url, env):
    def behave(exchange):
        if "/us-east-1/" in exchange.seen.headers["authorization"]:
            return exchange.forward()
        exchange.answer(400, body=b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>us-east-1</Region></Error>")

    env.update(KEYS, AWS_ENDPOINT_URL=proxies(minio.port, behave).url, AWS_DEFAULT_REGION="eu-west-1")
    assert_both_read(lab, url, env)


def test_s3_express_is_named(lab, env):
    assert "S3 Express, which is not supported" in lab.refusal("s3://data--usw2-az1--x-s3/*.h5", env=env)
