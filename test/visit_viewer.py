"""Starts a viewer's server and knocks at it as several pages would. It prints each one's HTTP status, as JSON."""

import json
from http.client import HTTPConnection

import viser

from panogs_ros.viewer.loopback import LoopbackServer

PORT = 8080
WEBSOCKET = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Protocol": f"viser-v{viser.__version__}",
}


def answer(host, origin=None, headers=WEBSOCKET):
    connection = HTTPConnection("127.0.0.1", PORT)
    connection.request("GET", "/", headers={"Host": host} | headers | ({"Origin": origin} if origin else {}))
    return connection.getresponse()


def start_and_knock(server, start=viser.infra.WebsockServer.start):
    """The socket listens, and the server's constructor is still running."""
    start(server)
    found["while it starts"] = answer(f"127.0.0.1:{PORT}", "https://example.org").status


found = {}
viser.infra.WebsockServer.start = start_and_knock
server = LoopbackServer(PORT)
pages = {
    "its own page": ("127.0.0.1:8080", "http://127.0.0.1:8080"),
    "through ssh -L": ("localhost:9000", "http://localhost:9000"),
    "through ssh -L on IPv6": ("[::1]:9000", "http://[::1]:9000"),
    "another site": ("127.0.0.1:8080", "https://example.org"),
    "another local port": ("127.0.0.1:8080", "http://127.0.0.1:3000"),
    "another local port, through ssh -L": ("localhost:9000", "http://localhost:8080"),
    "a file or a sandbox": ("127.0.0.1:8080", "null"),
    "no origin": ("127.0.0.1:8080", None),
    "a name that resolves to loopback": ("example.org:8080", "http://example.org:8080"),
    "a name that starts like loopback's": ("localhost.example.org:8080", "http://localhost.example.org:8080"),
}
found |= {name: answer(*page).status for name, page in pages.items()}
page = answer("localhost:9000", headers={})
found["loading the page"], found["embedding"] = page.status, page.getheader("Content-Security-Policy")
found["loading the page under another name"] = answer("example.org:8080", headers={}).status
print(json.dumps(found))
