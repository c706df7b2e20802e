"""A stand-in for the Hugging Face Hub on loopback, with as much of its API as the `datasets` client uses."""

import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "stand-in-token"
_API = re.compile(r"/api/datasets/([^/]+/[^/]+)(?:/([\w-]+)(?:/([^/]+)/?(.*))?)?")
_FILE = re.compile(r"/datasets/([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)")


@dataclass
class Repo:
    revisions: dict[str, dict[str, bytes]]
    gated: bool = False
    busy: list[int] = field(default_factory=list)
    """The statuses of the next answers."""
    fetched: set[str] = field(default_factory=set)


def _sha(content):
    return hashlib.sha1(repr(content).encode()).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self, repos):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repos = repos
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        route = _API.fullmatch(url.path) or _FILE.fullmatch(url.path)
        name, action, revision, path = (unquote(part or "") for part in route.groups()) if route else ("",) * 4
        repo = self.server.repos.get(name)
        if repo is None:
            return self.refuse(404, "RepoNotFound")
        if repo.busy:
            return self.send(repo.busy.pop(), b"", {})
        known = {key: files for branch, files in repo.revisions.items() for key in (branch, _sha(files))}
        files = known.get(revision or "main")
        if files is None:
            return self.refuse(404, "RevisionNotFound")
        # As on the real Hub, a gated dataset's metadata and card are public.
        protected = action == "auth-check" or (action == "resolve" and path != "README.md")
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
