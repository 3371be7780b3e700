"""Cloud Storage's JSON API, and the services that give its tokens. test_gcs.py holds it against Google's own client."""

import datetime
import gzip
import itertools
import json
import re
from dataclasses import dataclass
from urllib.parse import unquote

import google.auth.jwt

from harness import need_program, succeed
from proxy import Proxy
from stores import Place, files_in

ACCOUNT = "reader@lab.iam.gserviceaccount.com"
SECRET = "never-show-this-secret"


@dataclass
class Blob:
    contents: bytes
    generation: int
    encoding: str | None


class Gcs(Proxy):
    def __init__(self):
        super().__init__(behave=self.serve)
        self.buckets, self.private, self.numbers = {}, set(), itertools.count(1)
        self.tokens, self.lifetime, self.public_key = [], 3600, None
        self.obeys_conditions = True

    def put(self, bucket, name, contents, encoding=None):
        self.buckets.setdefault(bucket, {})[name] = Blob(contents, 10**15 + next(self.numbers), encoding)

    def publish(self, folder, encoding=None, private=False):
        bucket = f"bucket-{next(self.numbers)}"
        for name, contents in files_in(folder, "in/", encoding).items():
            self.put(bucket, name, contents, encoding)
        if private:
            self.private.add(bucket)
        return Place(f"gs://{bucket}/in", {"STORAGE_EMULATOR_HOST": self.url})

    def issue(self, kind="reader"):
        self.tokens.append(f"ya29.{kind}.{SECRET}.{next(self.numbers)}")
        return self.tokens[-1]

    def credentials(self, kind, folder):
        """What a file of application default credentials holds."""
        if kind == "service_account":
            key = succeed(need_program("openssl"), "genpkey", "-algorithm", "RSA")
            self.public_key = succeed("openssl", "rsa", "-RSAPublicKey_out", input=key)
            return {
                "type": kind,
                "client_email": ACCOUNT,
                "private_key": key,
                "private_key_id": "1",
                "token_uri": f"{self.url}/token",
            }
        if kind == "authorized_user":
            return {
                "type": kind,
                "client_id": "gcloud",
                "client_secret": SECRET,
                "refresh_token": f"1//{SECRET}",
                "token_uri": f"{self.url}/token",
            }
        address = f"{self.url}/v1/projects/-/serviceAccounts/{ACCOUNT}:generateAccessToken"
        if kind == "impersonated_service_account":
            return {
                "type": kind,
                "source_credentials": self.credentials("service_account", folder),
                "delegates": [],
                "service_account_impersonation_url": address,
            }
        (folder / "identity").write_text(json.dumps({"jwt": SECRET}))
        return {
            "type": "external_account",
            "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/a/providers/b",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{self.url}/token",
            "credential_source": {
                "file": str(folder / "identity"),
                "format": {"type": "json", "subject_token_field_name": "jwt"},
            },
        }

    def serve(self, exchange):
        seen = exchange.seen
        token = seen.headers.get("authorization", "").removeprefix("Bearer ")
        if seen.route == "/token":
            return self.grant(exchange)
        if seen.route.startswith("/computeMetadata/"):
            return self.serve_metadata(exchange)
        if seen.route.endswith(":generateAccessToken") and token in self.tokens and token.startswith("ya29.wide"):
            expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=self.lifetime)
            return exchange.answer_json({"accessToken": self.issue(), "expireTime": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"})
        match = re.fullmatch(r"(/download)?/storage/v1/b/([^/]+)/o(?:/([^/]+))?", seen.route)
        if token and token not in self.tokens:
            return self.refuse(exchange, 401, "authError")
        if match is None or match[2] not in self.buckets:
            return self.refuse(exchange, 404, "notFound")
        if match[2] in self.private and not token:
            return self.refuse(exchange, 401, "required")
        if match[3] is None:
            return self.list_objects(exchange, self.buckets[match[2]])
        if (blob := self.buckets[match[2]].get(name := unquote(match[3]))) is None:
            return self.refuse(exchange, 404, "notFound")
        if self.obeys_conditions and int(seen.query.get("ifGenerationMatch", blob.generation)) != blob.generation:
            return self.refuse(exchange, 412, "conditionNotMet")
        if seen.query.get("alt") != "media":
            return exchange.answer_json(self.describe(name, blob))
        headers = {"x-goog-generation": blob.generation, "x-goog-stored-content-encoding": blob.encoding or "identity"}
        if blob.encoding == "gzip" and "gzip" not in seen.headers.get("accept-encoding", ""):
            return exchange.answer(200, headers, gzip.decompress(blob.contents))
        exchange.answer_range(
            blob.contents, {**headers, **({"content-encoding": blob.encoding} if blob.encoding else {})}
        )

    def refuse(self, exchange, status, reason):
        message = str(exchange.seen.headers)
        exchange.answer_json({"error": {"code": status, "message": message, "errors": [{"reason": reason}]}}, status)

    def describe(self, name, blob):
        encoding = {"contentEncoding": blob.encoding} if blob.encoding else {}
        return {"name": name, "size": str(len(blob.contents)), "generation": str(blob.generation), **encoding}

    def list_objects(self, exchange, blobs):
        prefix, delimiter, after = (exchange.seen.query.get(key, "") for key in ("prefix", "delimiter", "pageToken"))
        inner = [name[len(prefix) :] for name in blobs if name.startswith(prefix)]
        names = sorted(
            {prefix + "".join(name.partition(delimiter)[:2]) if delimiter else prefix + name for name in inner}
        )
        names = [name for name in names if name > after]
        page = {"kind": "storage#objects", **({"nextPageToken": names[999]} if len(names) > 1000 else {})}
        for name in names[:1000]:
            page.setdefault("items" if name in blobs else "prefixes", []).append(
                self.describe(name, blobs[name]) if name in blobs else name
            )
        exchange.answer_json(page)

    def grant(self, exchange):
        form = exchange.seen.form
        kind, scope = form["grant_type"].rpartition(":")[2], form.get("scope", "")
        if kind == "jwt-bearer":
            try:
                claims = google.auth.jwt.decode(
                    form["assertion"], self.public_key, audience="https://oauth2.googleapis.com/token"
                )
            except ValueError:
                claims = {}
            is_good, scope = claims.get("iss") == ACCOUNT and bool(claims["scope"]), claims.get("scope", "")
        else:
            is_good = (
                form["refresh_token"] == f"1//{SECRET}" if kind == "refresh_token" else form["subject_token"] == SECRET
            )
        if not is_good:
            return exchange.answer_json({"error": "invalid_grant", "error_description": str(form)}, 400)
        is_wide = scope.endswith(("/cloud-platform", "/iam"))
        exchange.answer_json({"access_token": self.issue("wide" if is_wide else "reader"), "expires_in": self.lifetime})

    def serve_metadata(self, exchange):
        if exchange.seen.headers.get("metadata-flavor") != "Google":
            return exchange.answer(403)
        if exchange.seen.route.endswith("/token"):
            return exchange.answer_json({"access_token": self.issue(), "expires_in": self.lifetime})
        exchange.answer_json({"email": ACCOUNT, "scopes": []})
