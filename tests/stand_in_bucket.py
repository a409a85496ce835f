"""A stand-in for Cloud Storage's JSON API, on loopback. Like a bucket, it cannot rename or lock."""

import datetime
import http.server
import json
import threading
import uuid
from urllib.parse import parse_qsl, unquote, urlsplit


class StandIn(http.server.ThreadingHTTPServer):
    """Serves gs://bucket.

    Attributes:
      objects: their bytes by name.
      refuses: a test of a request's method and object name, for those that get a 403.
      log: each write and deletion, in order.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.objects, self.times, self.uploads, self.log = {}, {}, {}, []
        self.refuses = lambda method, name: False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Tests kill clients in the middle of a request."""

    def put(self, name, content):
        self.times[name] = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        self.objects[name] = content
        self.log.append(("write", name))

    def put_folder(self, prefix, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder).as_posix()}", path.read_bytes())

    def describe(self, name):
        size = len(self.objects.get(name, b""))
        return {"bucket": "bucket", "name": name, "size": str(size), "updated": self.times[name]}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def reply(self, status, content=b"", **headers):
        if status >= 400:
            content = {"error": {"code": status, "message": self.responses[status][0]}}
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        bucket, _, name = url.path.partition("/b/")[2].partition("/o")
        name = unquote(name.removeprefix("/"))
        if len(body) < length:
            self.close_connection = True
        elif bucket != "bucket":
            self.reply(404)
        elif self.command == "POST":
            self.upload(query, body) if url.path.startswith("/upload") else self.reply(400)
        elif self.server.refuses(self.command, name):
            self.reply(403)
        elif not name:
            self.list(query.get("prefix", ""), query.get("delimiter"))
        elif (content := self.server.objects.get(name)) is None:
            self.reply(404)
        elif self.command == "DELETE":
            del self.server.objects[name]
            self.server.log.append(("delete", name))
            self.reply(204)
        elif query.get("alt") == "media":
            first, _, last = self.headers.get("Range", "0-").removeprefix("bytes=").partition("-")
            self.reply(200, content[int(first) : int(last) + 1 if last else None])
        else:
            self.reply(200, self.server.describe(name))

    do_GET = do_POST = do_DELETE = serve

    def list(self, prefix, delimiter):
        items, prefixes = [], set()
        for name in sorted(self.server.objects):
            first, slash, _ = name.removeprefix(prefix).partition("/")
            if name.startswith(prefix) and slash and delimiter:
                prefixes.add(f"{prefix}{first}/")
            elif name.startswith(prefix):
                items.append(self.server.describe(name))
        self.reply(200, {"kind": "storage#objects", "items": items, "prefixes": sorted(prefixes)})

    def upload(self, query, body):
        uploads = self.server.uploads
        if "upload_id" in query:
            name, content = uploads[query["upload_id"]]
            content += body
            if self.headers.get("Content-Range", "").endswith("/*"):
                return self.reply(308, Range=f"bytes=0-{len(content) - 1}")
        elif query["uploadType"] == "resumable":
            key = uuid.uuid4().hex
            uploads[key] = json.loads(body)["name"], bytearray()
            place = f"{self.server.address}/upload/storage/v1/b/bucket/o?upload_id={key}"
            return self.reply(200, Location=place)
        else:
            boundary = b"\n--" + self.headers["Content-Type"].split('"')[1].encode()
            about, content = (p.partition(b"\n\n")[2] for p in (b"\n" + body).split(boundary)[1:3])
            name = json.loads(about)["name"]
        if self.server.refuses("POST", name):
            return self.reply(403)
        self.server.put(name, bytes(content))
        return self.reply(200, self.server.describe(name))
