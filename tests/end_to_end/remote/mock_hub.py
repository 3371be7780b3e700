"""The Hugging Face Hub's datasets, and its CDN. test_hub.py holds it against the Hub's own client."""

import hashlib
import itertools
import math
import re
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlencode

from proxy import Proxy
from stores import Place, files_in

TOKEN = "hf_never-show-this-token"
SIGNATURE = "never-show-this-signature"
KEPT_IN_GIT = (".md", ".txt", ".yaml", ".py")  # The Hub serves these itself.


def sha1(contents):
    return hashlib.sha1(contents).hexdigest()


@dataclass
class Repository:
    access: str = "public"  # Or gated, or private.
    commits: dict = field(default_factory=dict)  # Contents by path, by commit.
    branches: dict = field(default_factory=dict)


class Hub(Proxy):
    def __init__(self):
        super().__init__(behave=self.serve)
        self.cdn = Proxy(behave=self.serve_signed)
        self.cdn_url, self.repositories, self.blobs, self.numbers = self.cdn.url, {}, {}, itertools.count()
        self.page_size, self.lifetime = 1000, 3600
        self.quota, self.window = math.inf, 300
        self.window_end, self.spent, self.limited, self.lock = 0, 0, 0, threading.Lock()

    def close(self):
        self.cdn.close()
        super().close()

    def commit(self, name, files, branch="main", access="public"):
        repository = self.repositories.setdefault(name, Repository(access))
        commit = sha1(str(next(self.numbers)).encode())
        repository.commits[commit] = {
            path: each.encode() if isinstance(each, str) else each for path, each in files.items()
        }
        repository.branches[branch] = commit
        return commit

    def publish(self, folder, **options):
        name = f"lab/data-{next(self.numbers)}"
        self.commit(name, files_in(folder, "in/"), **options)
        return Place(f"hf://datasets/{name}/in", {"HF_ENDPOINT": self.url})

    def resolves(self):
        return [seen for seen in self.seen if "/resolve/" in seen.path]

    def serve(self, exchange):
        seen = exchange.seen
        routes = {
            r"/api/datasets/([^/]+/[^/]+)(?:/revision/([^/]+))?()": self.describe,
            r"/api/datasets/([^/]+/[^/]+)/tree/([^/]+)/?(.*)": self.list_tree,
            r"/api/datasets/([^/]+/[^/]+)/paths-info/([^/]+)()": self.describe_paths,
            r"/datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.+)": self.resolve,
            r"/api/resolve-cache/datasets/([^/]+/[^/]+)/([^/]+)/(.+)": self.serve_small,
        }
        match, answer = next(
            ((m, each) for route, each in routes.items() if (m := re.fullmatch(route, seen.route))), (None, None)
        )
        if match is None:
            return exchange.answer(404)
        name, revision, path = (unquote(part or "") for part in match.groups())
        repository, has_token = self.repositories.get(name), seen.headers.get("authorization") == f"Bearer {TOKEN}"
        if repository is None or (repository.access == "private" and not has_token):
            return exchange.answer(404 if has_token else 401, {"x-error-code": "RepoNotFound"})
        commit = repository.branches.get(revision or "main", revision)
        if commit not in repository.commits:
            return exchange.answer(404, {"x-error-code": "RevisionNotFound"})
        if answer in (self.resolve, self.serve_small):
            if repository.access == "gated" and not has_token:
                return exchange.answer(403 if "authorization" in seen.headers else 401, {"x-error-code": "GatedRepo"})
            if path not in repository.commits[commit]:
                return exchange.answer(404, {"x-error-code": "EntryNotFound", "x-repo-commit": commit})
        answer(exchange, name, commit, path)

    def describe(self, exchange, name, commit, _):
        siblings = [{"rfilename": path} for path in self.repositories[name].commits[commit]]
        exchange.answer_json({"id": name, "sha": commit, "siblings": siblings})

    def entries(self, name, commit):
        files = self.repositories[name].commits[commit]
        folders = {path[:slash] for path in files for slash, letter in enumerate(path) if letter == "/"}
        return [
            {"type": "directory", "oid": sha1(path.encode()), "size": 0, "path": path} for path in sorted(folders)
        ] + [
            {"type": "file", "oid": sha1(contents), "size": len(contents), "path": path}
            for path, contents in sorted(files.items())
        ]

    def describe_paths(self, exchange, name, commit, _):
        exchange.answer_json(
            [each for each in self.entries(name, commit) if each["path"] == exchange.seen.form["paths"]]
        )

    def list_tree(self, exchange, name, commit, path):
        query, prefix = exchange.seen.query, path + "/" * bool(path)
        entries = [each for each in self.entries(name, commit) if each["path"].startswith(prefix)]
        if not entries:
            return exchange.answer(404, {"x-error-code": "EntryNotFound"})
        if query.get("recursive", "").lower() != "true":
            entries = [each for each in entries if "/" not in each["path"][len(prefix) :]]
        first = int(query.get("cursor", "0=").removesuffix("="))
        rest = urlencode({**query, "cursor": f"{first + self.page_size}="})
        link = {"link": f'<{self.url}{exchange.seen.route}?{rest}>; rel="next"'}
        exchange.answer_json(
            entries[first : first + self.page_size], headers=link if first + self.page_size < len(entries) else {}
        )

    def resolve(self, exchange, name, commit, path):
        with self.lock:
            if (now := time.monotonic()) >= self.window_end:
                self.window_end, self.spent = now + self.window, 0
            self.spent += 1
            self.limited += (is_limited := self.spent > self.quota)
        if is_limited:
            return exchange.answer(429, {"ratelimit": f'"resolvers";r=0;t={math.ceil(self.window_end - now)}'})
        contents = self.repositories[name].commits[commit][path]
        self.blobs[blob := hashlib.sha256(contents).hexdigest()] = contents
        headers = {"x-repo-commit": commit, "x-linked-etag": f'"{blob}"'}
        if path.endswith(KEPT_IN_GIT):
            return exchange.answer(
                307, {**headers, "location": f"/api/resolve-cache/datasets/{name}/{commit}/{quote(path)}"}
            )
        bound = {"Range": exchange.seen.headers["range"]} if "range" in exchange.seen.headers else {}
        signed = urlencode({"Expires": time.time() + self.lifetime, "Signature": SIGNATURE, **bound})
        exchange.answer(302, {**headers, "x-linked-size": len(contents), "location": f"{self.cdn_url}/{blob}?{signed}"})

    def serve_small(self, exchange, name, commit, path):
        contents = self.repositories[name].commits[commit][path]
        exchange.answer_range(contents, {"etag": f'"{sha1(contents)}"', "x-repo-commit": commit})

    def serve_signed(self, exchange):
        query, blob = exchange.seen.query, exchange.seen.route[1:]
        is_for_another_range = "Range" in query and query["Range"] != exchange.seen.headers.get("range")
        if query.get("Signature") != SIGNATURE or float(query["Expires"]) < time.time() or is_for_another_range:
            return exchange.answer(403, body=f"<Error><Code>AccessDenied</Code>{exchange.path}</Error>".encode())
        exchange.answer_range(self.blobs[blob], {"etag": f'"{blob[::-1]}"'})
