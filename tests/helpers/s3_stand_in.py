"""As much of S3 as Arrow uses, in memory and on loopback. It can fail any request."""

import io
import re
import threading
import time
import uuid
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape, unescape


class Store(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.endpoint = f"{host}:{self.server_port}"
        self.objects = {}  # key: (content, time)
        self.uploads = {}  # id: {part number: content}
        self.refuses = lambda method, key: False
        self.is_busy = lambda method, key: False
        self.request_headers = []
        self.keep = lambda content: content
        self.traffic = []  # the bytes of each request and its reply

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": f"http://{self.endpoint}",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def address(self, key):
        endpoint = f"scheme=http&endpoint_override={self.endpoint}"
        return f"s3://key:secret@bucket/{key}?region=us-east-1&{endpoint}"

    def handle_error(self, request, client_address):
        pass  # a client that hung up


@contextmanager
def serving():
    with Store() as store:
        threading.Thread(target=store.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield store
        finally:
            store.shutdown()


def _xml(tag, **fields):
    return f"<{tag}>{''.join(f'<{k}>{escape(str(v))}</{k}>' for k, v in fields.items())}</{tag}>"


def _join_chunks(stream):
    chunks = []
    while size := int(stream.readline().split(b";")[0], 16):
        chunks.append(stream.read(size))
        stream.readline()
    while stream.readline().strip():  # trailers
        pass
    return b"".join(chunks)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _serve(self):
        url, body = urlsplit(self.path), self._body()
        self._received = len(body)
        key = unquote(url.path).removeprefix("/bucket").removeprefix("/")
        self.server.request_headers.append(self.headers)
        if self.server.is_busy(self.command, key):
            return self._reply(503, _xml("Error", Code="SlowDown"))
        if self.server.refuses(self.command, key):  # with a status that the client does not retry
            return self._reply(400, _xml("Error", Code="InvalidRequest", Message="refused"))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        return getattr(self, f"_{self.command.lower()}")(key, query, body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _body(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            body = _join_chunks(self.rfile)
        else:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        is_framed = "aws-chunked" in (self.headers["Content-Encoding"] or "")
        return _join_chunks(io.BytesIO(body)) if is_framed else body

    def _reply(self, status, body="", **headers):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in ({"ETag": '"0"', "Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        self.server.traffic.append(self._received + len(body) * (self.command != "HEAD"))

    def _get(self, key, query, _):
        if not key:
            return self._reply(200, self._listing(query))
        if not (found := self.server.objects.get(key)):
            return self._reply(404, _xml("Error", Code="NoSuchKey"))
        content, modified = found[0], formatdate(found[1], usegmt=True)
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""):
            first, last = int(wanted[1]), min(int(wanted[2]), len(content) - 1)
            place = f"bytes {first}-{last}/{len(content)}"
            return self._reply(206, content[first : last + 1], Content_Range=place)
        return self._reply(200, content, Last_Modified=modified)

    _head = _get

    def _listing(self, query):
        prefix, rows = query.get("prefix", ""), {}
        for key, (content, modified) in sorted(self.server.objects.copy().items()):
            if key.startswith(prefix):
                name, slash, _ = key.removeprefix(prefix).partition("/")
                if slash and "delimiter" in query:
                    rows[f"{name}/"] = _xml("CommonPrefixes", Prefix=f"{prefix}{name}/")
                else:
                    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(modified))
                    rows[key] = _xml("Contents", Key=key, Size=len(content), LastModified=stamp)
        totals = f"<KeyCount>{len(rows)}</KeyCount><IsTruncated>false</IsTruncated>"
        return f"<ListBucketResult>{totals}{''.join(rows.values())}</ListBucketResult>"

    def _put(self, key, query, body):
        if source := self.headers["x-amz-copy-source"]:
            content, _ = self.server.objects[unquote(source).lstrip("/").partition("/")[2]]
            self.server.objects[key] = content, time.time()
            return self._reply(200, _xml("CopyObjectResult", ETag='"0"'))
        if "uploadId" in query:
            self.server.uploads[query["uploadId"]][int(query["partNumber"])] = self.server.keep(
                body
            )
        else:
            self.server.objects[key] = body, time.time()
        return self._reply(200)

    def _post(self, key, query, body):
        if "delete" in query:
            for name in re.findall("<Key>(.*?)</Key>", body.decode()):
                self.server.objects.pop(unescape(name), None)
            return self._reply(200, _xml("DeleteResult"))
        if "uploads" in query:
            self.server.uploads[upload := uuid.uuid4().hex] = {}
            return self._reply(200, _xml("InitiateMultipartUploadResult", UploadId=upload))
        parts = sorted(self.server.uploads.pop(query["uploadId"]).items())
        self.server.objects[key] = b"".join(content for _, content in parts), time.time()
        return self._reply(200, _xml("CompleteMultipartUploadResult", Key=key))

    def _delete(self, key, query, _):
        if "uploadId" not in query:
            self.server.objects.pop(key, None)
        return self._reply(204)
