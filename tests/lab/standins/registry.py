"""A private registry on a node's loopback address, with one image under every name: registry.py ARCHIVE PORT LOGIN."""

import base64
import hashlib
import json
import sys
import tarfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

archive, port, login = sys.argv[1:]
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
blobs = {}


def keep(content, media_type):
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    blobs[digest] = content
    return {"mediaType": media_type, "digest": digest, "size": len(content)}


with tarfile.open(archive) as tar:
    # A configuration of its own, so that the runtime does not take this for the image that it has.
    settings = json.load(tar.extractfile("config.json")) | {"author": "registry"}
    config = keep(json.dumps(settings).encode(), "application/vnd.oci.image.config.v1+json")
    layer = keep(tar.extractfile("layer.tar").read(), "application/vnd.oci.image.layer.v1.tar")
index = {"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]}
manifest = keep(json.dumps(index).encode(), MANIFEST)


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        allowed = self.headers["Authorization"] == f"Basic {base64.b64encode(login.encode()).decode()}"
        digest = manifest["digest"] if "/manifests/" in self.path else self.path.rpartition("/")[2]
        content = blobs.get(digest, b"") if allowed else b""
        self.send_response(200 if allowed else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="lab"')
        self.send_header("Content-Type", MANIFEST)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Docker-Content-Digest", digest)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET


ThreadingHTTPServer(("127.0.0.1", int(port)), Registry).serve_forever()
