"""A viser server that listens on loopback, and answers only its own page."""

import contextlib
import io
import re
from functools import partial
from http import HTTPStatus
from unittest.mock import patch

import viser
from websockets.asyncio import server as websocket_server
from websockets.http11 import Request, Response

_ADDRESS = "127.0.0.1"
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")


class LoopbackServer(viser.ViserServer):
    """If the port is busy, it takes the next free one. `url` is the address that it got."""

    def __init__(self, port: int) -> None:
        # viser has no option for checking requests, and listens before its constructor returns. So the check goes
        # into the call by which it opens its socket.
        guarded = partial(websocket_server.serve, process_response=_refuse_other_pages)
        with patch.object(websocket_server, "serve", guarded), contextlib.redirect_stdout(io.StringIO()):  # its banner
            super().__init__(_ADDRESS, port, "panogs", verbose=False)
        self.url = f"http://{_ADDRESS}:{self.get_port()}"

    def request_share_url(self, verbose: bool = True) -> None:
        """Does nothing. viser would open a tunnel to a public host whenever a client asked for one."""


def _refuse_other_pages(connection: websocket_server.ServerConnection, request: Request, answer: Response) -> Response:
    """Replaces viser's answer with a refusal, unless the request comes from the viewer's own page.

    A browser lets any page open a websocket to loopback, but names that page in Origin. The viewer's own page has the
    address that is in Host, whichever port `ssh -L` gives it. Host must be a name of loopback, because another site
    can make its own name resolve to 127.0.0.1.
    """
    hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
    is_local = len(hosts) == 1 and _LOCAL_HOST.fullmatch(hosts[0])
    is_websocket = answer.status_code == HTTPStatus.SWITCHING_PROTOCOLS
    if not is_local or (is_websocket and origins != [f"http://{hosts[0]}"]):
        return connection.respond(HTTPStatus.FORBIDDEN, f"Open the viewer at {_ADDRESS} or localhost.\n")
    answer.headers["Content-Security-Policy"] = "frame-ancestors 'none'"  # No other page may embed the viewer.
    return answer
