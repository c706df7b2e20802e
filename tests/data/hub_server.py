"""A stand-in for the Hugging Face Hub on loopback, with as much of its API as models and datasets need."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "stand-in-token"
_API = re.compile(r"/api/(?:datasets|models)/([^/]+/[^/]+)(?:/([\w-]+)(?:/([^/]+)/?(.*))?)?")
_FILE = re.compile(r"(?:/datasets)?/([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)")


@dataclass
class Repo:
    revisions: dict[str, dict[str, bytes]]
    gated: bool = False
    busy: list[int] = field(default_factory=list)
    """The statuses of the next answers."""
    refusal: tuple[int, str] | None = None
    """A status, and a pattern for the paths of the requests that get it."""
    fetched: set[str] = field(default_factory=set)


def _sha(content):
    return hashlib.sha1(repr(content).encode()).hexdigest()


class Hub(ThreadingHTTPServer):
    """As a `mirror`, it answers a plain 404 for whatever it lacks, without the headers that say what is missing."""

    def __init__(self, repos, *, mirror=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repos, self.mirror, self.requests = repos, mirror, []
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


@contextmanager
def client(hub, home, **settings):
    """Yield a function that asks `hub_client`, which uses the real client. The process must end by itself, and well."""
    environment = {
        **{name: value for name, value in os.environ.items() if not name.upper().startswith("HF_")},
        "HF_ENDPOINT": hub.endpoint,
        "HF_HOME": str(home),
        "no_proxy": "127.0.0.1",
        "PYTHONPATH": str(Path(__file__).parents[2]),
        **settings,
    }
    command = [sys.executable, "-m", "tests.data.hub_client"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=home, env=environment, **pipes) as process:

        def ask(data, **options):
            print(json.dumps({"data": data, **options}), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            yield ask
            process.stdin.close()
            assert process.wait(60) == 0
        finally:
            process.kill()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        url = urlsplit(self.path)
        self.server.requests.append(url.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        route = _API.fullmatch(url.path) or _FILE.fullmatch(url.path)
        name, action, revision, path = (unquote(part or "") for part in route.groups()) if route else ("",) * 4
        repo = self.server.repos.get(name)
        if repo is None:
            return self.refuse(404, "RepoNotFound")
        if repo.busy:
            return self.send(repo.busy.pop(), b"", {})
        if repo.refusal and re.search(repo.refusal[1], url.path):
            return self.send(repo.refusal[0], b"", {"X-Error-Message": "Invalid credentials in Authorization header"})
        known = {key: files for branch, files in repo.revisions.items() for key in (branch, _sha(files))}
        files = known.get(revision or "main")
        if files is None:
            return self.refuse(404, "RevisionNotFound")
        # As on the real Hub, a gated dataset's metadata and card are public.
        protected = action == "resolve" and path != "README.md"
        if repo.gated and protected and self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.refuse(401, "GatedRepo")
        if action == "resolve":
            return self.send_file(repo, files, path)
        listing = _listing(files)
        if action == "tree":
            deep = parse_qs(url.query).get("recursive", [""])[0].lower() in ("true", "1")
            prefix = f"{path}/" if path else ""
            below = [key for key in listing if key.startswith(prefix) and (deep or "/" not in key[len(prefix) :])]
            return self.send_json([listing[key] for key in below]) if below else self.refuse(404, "EntryNotFound")
        if action == "paths-info":
            paths = json.loads(body)["paths"] if body.startswith("{") else parse_qs(body)["paths"]
            return self.send_json([listing[key] for key in paths if key in listing])
        siblings = [{"rfilename": key} for key in files]
        return self.send_json({"id": name, "sha": _sha(files), "gated": repo.gated and "auto", "siblings": siblings})

    do_GET = do_HEAD = do_POST = answer  # noqa: N815 - the names are http.server's.

    def send_file(self, repo, files, path):
        headers = {"X-Repo-Commit": _sha(files)}
        if path not in files:
            return self.send(404, b"", {**headers, "X-Error-Code": "EntryNotFound"})
        if self.command == "GET":
            repo.fetched.add(path)
        content = files[path]
        headers["ETag"] = f'"{_sha(content)}"'
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            return self.send(206, content[int(wanted[1]) : int(wanted[2] or len(content)) + 1], headers)
        return self.send(200, content, headers)

    def refuse(self, status, code):
        self.send(status, b"", {"X-Error-Code": code})

    def send_json(self, content):
        self.send(200, json.dumps(content).encode(), {"Content-Type": "application/json"})

    def send(self, status, content, headers):
        self.send_response(status)
        headers = {} if status == 404 and self.server.mirror else headers
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)


def _listing(files):
    listing = {}
    for path, content in files.items():
        listing[path] = {"type": "file", "path": path, "size": len(content), "oid": _sha(content)}
        while path := path.rpartition("/")[0]:
            listing[path] = {"type": "directory", "path": path, "size": 0, "oid": _sha(path)}
    return listing
