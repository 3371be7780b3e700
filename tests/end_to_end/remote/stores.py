"""Real nginx and MinIO servers, on loopback. Each store takes a folder's files and says how to reach them."""

import gzip
import itertools
import os
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import boto3
import botocore.config

from harness import environment, free_port, free_ports, is_listening, make_certificate, need_program, wait_until

ACCESS_KEY = "test-access-key"
SECRET_KEY = "never/show+this-secret"
KEYS = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
NUMBERS = itertools.count()


@dataclass
class Place:
    """Where files lie, and what a daemon needs to read them."""

    url: str
    env: dict = field(default_factory=dict)
    settings: str = ""


def files_in(folder, prefix, encoding=None):
    """Their contents as they are to be stored, by name."""
    encode = gzip.compress if encoding else bytes
    return {
        prefix + os.path.relpath(path, folder): encode(path.read_bytes())
        for path in folder.rglob("*")
        if path.is_file()
    }


class Nginx:
    def __init__(self, folder):
        self.root = folder / "root"
        self.root.mkdir()
        self.port, self.tls_port = free_ports(2)
        self.authority = make_certificate(folder, "authority")
        certificate, key = make_certificate(folder, "nginx", self.authority, "IP:127.0.0.1")
        temporary = "".join(
            f"{kind}_temp_path {folder}/temp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; user root; pid {folder}/pid; events {{}}
            http {{
              access_log off; sendfile on; {temporary}
              server {{
                listen 127.0.0.1:{self.port}; listen 127.0.0.1:{self.tls_port} ssl;
                ssl_certificate {certificate}; ssl_certificate_key {key};
                root {self.root}; autoindex on;
                location /no-ranges/ {{ alias {self.root}/; max_ranges 0; }}
                location ~ ^/gzip-.*[^/]$ {{ add_header Content-Encoding gzip; }}
              }}
            }}""")
        command = [need_program("nginx"), "-p", folder, "-e", folder / "log", "-c", folder / "nginx.conf"]
        self.process = subprocess.Popen(command)
        wait_until(lambda: is_listening(self.tls_port), "nginx listens")

    def publish(self, folder, encoding=None):
        name = f"{encoding or 'data'}-{next(NUMBERS)}"
        for path, contents in files_in(folder, f"{self.root / name}/", encoding).items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(contents)
        return Place(f"http://127.0.0.1:{self.port}/{name}")

    def with_tls(self, place):
        url = place.url.replace(f"http://127.0.0.1:{self.port}", f"https://127.0.0.1:{self.tls_port}")
        return Place(url, settings=f'remote.ca_file = "{self.authority[0]}"\n')


class Minio:
    def __init__(self, folder):
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        settings = {"ROOT_USER": ACCESS_KEY, "ROOT_PASSWORD": SECRET_KEY, "DOMAIN": "localhost"}
        settings.update(BROWSER="off", UPDATE="off", CI_CD="on")
        self.process = subprocess.Popen(
            [need_program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{self.port}", folder / "data"],
            env=environment(HOME=str(folder), **{f"MINIO_{name}": value for name, value in settings.items()}),
            stdout=subprocess.DEVNULL,
        )
        wait_until(self.is_ready, "MinIO is ready")
        self.s3 = self.client("s3")

    def is_ready(self):
        with (
            suppress(OSError),
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.endpoint}/minio/health/cluster"),
        ):
            return True

    def client(self, service):
        config = botocore.config.Config(signature_version="s3v4" if service == "s3" else "v4", proxies={})
        session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1")
        return session.client(service, endpoint_url=self.endpoint, config=config)

    def temporary_keys(self):
        """With a session token, in AWS's names."""
        keys = self.client("sts").assume_role(RoleArn="arn:minio:iam:::role/reader", RoleSessionName="test")
        return {name: keys["Credentials"][name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")}

    def publish(self, folder, encoding=None):
        bucket = f"bucket-{next(NUMBERS)}"
        self.s3.create_bucket(Bucket=bucket)

        def put(file):
            self.s3.put_object(
                Bucket=bucket, Key=file[0], Body=file[1], **{"ContentEncoding": encoding} if encoding else {}
            )

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(put, files_in(folder, "in/", encoding).items()))
        return Place(f"s3://{bucket}/in", {**KEYS, "AWS_ENDPOINT_URL": self.endpoint})

    def by_host_name(self, place):
        return Place(place.url, KEYS, f'remote = {{ endpoint = "http://localhost:{self.port}", path_style = false }}\n')
