"""The daemon's ROUTER socket: bound to loopback, encrypted with CURVE, and restricted to one client key."""

import os

import zmq
from zmq.utils import z85

from markpaint_client.connection import Connection
from markpaint_client.messages import MAX_FRAME_BYTES

_CURVE_OVERHEAD_BYTES = 64


class ServerSocket:
    """Loopback alone admits web pages and other local users, and CURVE without ZAP admits any client key."""

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]]) -> None:
        server_key, server_secret = zmq.curve_keypair()
        self._client_key, client_secret = zmq.curve_keypair()
        self.zap_socket = context.socket(zmq.REP)
        self.zap_socket.bind("inproc://zeromq.zap.01")
        self.socket = context.socket(zmq.ROUTER)
        self.socket.curve_server = True
        self.socket.curve_secretkey = server_secret
        # Makes a send to a disconnected client fail, which triggers the cancellation of its job.
        self.socket.router_mandatory = True
        self.socket.maxmsgsize = MAX_FRAME_BYTES + _CURVE_OVERHEAD_BYTES
        self.socket.bind("tcp://127.0.0.1:*")
        self.connection = Connection(
            self.socket.getsockopt_string(zmq.LAST_ENDPOINT),
            os.getpid(),
            *(key.decode() for key in (server_key, self._client_key, client_secret)),
        )

    def handle_zap_request(self) -> None:
        """Reply to libzmq's authentication request (ZAP, RFC 27) for a connecting client."""
        version, request, _domain, _address, _identity, *credentials = self.zap_socket.recv_multipart()
        is_authorised = credentials == [b"CURVE", z85.decode(self._client_key)]
        self.zap_socket.send_multipart([version, request, b"200" if is_authorised else b"400", b"", b"", b""])
