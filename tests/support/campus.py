"""A network like a university's: servers that only its proxy reaches, under its own authority."""

import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.command import execute

HOST = "files.campus.test"


@dataclass
class Campus:
    proxy: str
    authority: Path
    url: str = f"https://{HOST}"


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class _Proxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        if self.path != f"{HOST}:443":
            return self.send_error(403)
        with socket.create_connection(self.server.leads_to) as inner, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {inner: self.connection, self.connection: inner}
            while block := (ready := select.select([*other], [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(block)
        return None

    def log_message(self, *_):
        pass


def _certify(folder):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2"]
    request = ["openssl", "req", "-x509", *key]
    signing = ["-addext", "keyUsage=critical,keyCertSign"]
    execute(
        [*request, "-subj", "/CN=Campus", "-keyout", "ca.key", "-out", "ca.pem", *signing],
        cwd=folder,
    )
    leaf = ["-addext", f"subjectAltName=DNS:{HOST}", "-addext", "basicConstraints=CA:FALSE"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-keyout", "host.key", "-out", "host.pem"]
    execute([*request, "-subj", f"/CN={HOST}", *leaf, *signed], cwd=folder)


@contextmanager
def serving(folder, keys):
    keys.mkdir(parents=True)
    _certify(keys)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys / "host.pem", keys / "host.key")
    web = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder))
    web.socket = context.wrap_socket(web.socket, server_side=True)
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), _Proxy)
    proxy.leads_to = web.server_address
    for server in (web, proxy):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield Campus(f"http://127.0.0.1:{proxy.server_port}", keys / "ca.pem")
    finally:
        for server in (web, proxy):
            server.shutdown()
