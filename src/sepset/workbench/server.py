"""Listening on loopback, until Ctrl-C."""

from __future__ import annotations

import os
import re
import secrets
import signal
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn

from sepset.errors import InputError
from sepset.runtime.jit import answering_promptly
from sepset.workbench.app import application
from sepset.workbench.session import Session


class Server(uvicorn.Server):
    """It takes its port at once, so its address is known before it runs. `say` gets its messages."""

    def __init__(
        self, session: Session, port: int = 0, token: str | None = None, say: Callable[[str], None] = print
    ) -> None:
        if token is not None and not re.fullmatch(r"[\w.~+/=-]+", token, re.ASCII):
            raise InputError("a token must be letters, digits and the marks - . _ ~ + / =")
        try:
            self.socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise InputError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another") from None
        # Without this, an answer's body would wait for its header to be acknowledged.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self.socket.getsockname()[1]
        self.token, code = token or secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self.address = f"http://127.0.0.1:{self.port}/#token={self.token}"
        self.single_use_address = f"http://127.0.0.1:{self.port}/?code={code}"
        self._session, self._say, self._warned_at = session, say, -1
        app = application(session, self.token, self.port, code)
        quiet = {"log_config": None, "log_level": "error", "access_log": False, "server_header": False}
        plain = {"lifespan": "off", "ws": "none", "proxy_headers": False, "timeout_graceful_shutdown": 1}
        super().__init__(uvicorn.Config(app, **quiet, **plain))  # type: ignore[arg-type]

    def serve_forever(self) -> None:
        with answering_promptly():
            self.run([self.socket])

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        document = self._session.document
        if sig == signal.SIGINT and document.has_unsaved and self._warned_at != document.revision:
            self._warned_at = document.revision
            self._say(f"there are unsaved edits at {self.address}; press Ctrl-C again to lose them")
        else:
            super().handle_exit(sig, frame)
