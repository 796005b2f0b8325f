"""The workbench as an ASGI application: who may ask, and how an answer or a refusal goes back."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import json
import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from sepset.errors import ImpossibleEvidence, InputError, SepsetError, TooExpensive, holding_warnings
from sepset.formats.source import Upload
from sepset.runtime.progress import watching
from sepset.runtime.threads import on_behalf, stop_if_abandoned
from sepset.viz.records import Record, as_json
from sepset.viz.scripts import scripts_in
from sepset.viz.svg import templates
from sepset.workbench import cases, files, questions
from sepset.workbench.arguments import called
from sepset.workbench.document import Stale
from sepset.workbench.edits import Cycle
from sepset.workbench.grids import BadRows
from sepset.workbench.session import Session

MOST_JSON_BYTES, MOST_FILE_BYTES = 8_000_000, 200_000_000

type Handler = Callable[..., Record]
_ASKING: list[Handler] = [questions.query, questions.beliefs, questions.explain, questions.decide, questions.track]
_ASKING += [questions.trace, questions.drawing]
_CHANGING: list[Handler] = [
    files.model,
    files.new,
    files.node,
    files.edit,
    files.undo,
    files.redo,
    files.save,
    files.export,
]
_OF_CASES: list[Handler] = [cases.columns, cases.rows, cases.scores, cases.learn]
_TAKING_FILES: dict[str, Handler] = {"open": files.open_file, "cases/load": cases.load}
HANDLERS: dict[str, Handler] = {
    **{each.__name__: each for each in (*_ASKING, *_CHANGING)},
    **{f"cases/{each.__name__}": each for each in _OF_CASES},
    **_TAKING_FILES,
}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}
_NOTHING_ELSE = "default-src 'none'; base-uri 'none'; form-action 'none'"


def _json(content: Record, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(as_json(content), status, _HEADERS | (headers or {}), "application/json")


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode("latin-1", "replace"), secret.encode())


class _Guard:
    """A page of another site can reach loopback, by its own name or by ours. Neither gets an answer."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._hosts = {
            f"{name}{end}" for name in ("127.0.0.1", "localhost") for end in (f":{port}", *[""] * (port == 80))
        }

    def _refusal(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if host not in self._hosts:
            return _json({"error": f"the Host must be one of {', '.join(sorted(self._hosts))}"}, 403)
        if origin is not None and origin.lower() != f"http://{host}":
            return _json({"error": "pages of other origins may not use this server"}, 403)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if request.scope["path"].startswith("/api") and not (scheme.lower() == "bearer" and _same(token, self._token)):
            error = "this needs the token that sepset serve printed, in the header Authorization: Bearer TOKEN"
            return _json({"error": error}, 401, {"WWW-Authenticate": "Bearer"})
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(Request(scope)) or self._app)(scope, receive, send)


async def _body(request: Request, most: int) -> bytes:
    too_large = HTTPException(413, f"the request is over {most // 10**6} MB, which is the limit")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise too_large
    return bytes(body)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise InputError("an object of the request has the same key twice")
    return found


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body or b"{}", object_pairs_hook=_object)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request is not valid JSON: {error}") from None


def _refusal(error: SepsetError) -> Response:
    facts: Record = {"error": str(error)}
    match error:
        case ImpossibleEvidence():
            return _json(facts | {"clashing": list(error.findings), "step": getattr(error, "step", None)}, 422)
        case TooExpensive():
            return _json(facts, 422)
        case Stale():
            return _json(facts, 409)
        case Cycle():
            facts["cycle"] = error.path
        case BadRows():
            facts["rows"] = list(error.faults.items())
    return _json(facts, 400)


def _answer(session: Session, name: str, body: bytes, fields: dict[str, Any]) -> Response:
    try:
        if name in _TAKING_FILES:
            fields["file"] = Upload(fields.pop("name", "the file"), body)
        elif fields:
            raise InputError("the fields go in the body of the request, as JSON")
        # Long work reports its progress often, which is when it can be stopped.
        with holding_warnings() as remarks, watching(lambda *_: stop_if_abandoned()):
            found = called(HANDLERS[name], session, fields or _parsed(body), f"/api/{name}")
        return _json(found | ({"remarks": list(dict(remarks))} if remarks else {}))
    except SepsetError as error:
        return _refusal(error)
    except MemoryError:
        return _json({"error": "the machine ran out of memory"}, 422)
    except Exception as error:
        logging.getLogger("sepset").exception("sepset: /api/%s failed", name)
        return _json({"error": f"sepset failed with {type(error).__name__}; its terminal has the details"}, 500)


async def _until_hung_up(request: Request, work: Callable[[], Response]) -> Response:
    """Does the work on a thread of its own, and stops it if the client goes away."""
    gone, result = threading.Event(), Future[Response]()

    def run() -> None:
        with suppress(BaseException):  # No one waits any more.
            result.set_result(on_behalf(gone, work))

    answered, hung_up = asyncio.wrap_future(result), asyncio.ensure_future(request.receive())
    try:
        threading.Thread(target=run, daemon=True).start()
        await asyncio.wait([answered, hung_up], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
        return answered.result() if answered.done() else Response(status_code=204)
    except asyncio.CancelledError:
        return _json({"error": "the server is stopping"}, 503)
    finally:
        gone.set()
        answered.cancel()
        hung_up.cancel()


def application(session: Session, token: str, port: int, code: str) -> Starlette:
    """`code` gets the token once. It starts the browser, whose command line other users of the machine can read."""
    scripts, codes = scripts_in("sepset.viz") | scripts_in("sepset.workbench"), [code]
    imports = json.dumps({"imports": {"sepset/": "/static/"}})
    page = templates().get_template("workbench.html").render(imports=imports)
    digest = base64.b64encode(hashlib.sha256(imports.encode()).digest()).decode()
    policy = f"{_NOTHING_ELSE}; script-src 'self' 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:"
    policy += "; connect-src 'self'; frame-src 'self'; frame-ancestors 'none'"

    async def home(request: Request) -> Response:
        if codes and _same(request.query_params.get("code", ""), codes[0]):
            codes.clear()
            return RedirectResponse(f"/#token={token}", 303, _HEADERS)
        return HTMLResponse(page, 200, _HEADERS | {"Content-Security-Policy": policy})

    def listed(texts: dict[str, str], request: Request) -> str:
        if (name := request.path_params["name"]) not in texts:
            raise HTTPException(404)
        return texts[name]

    async def static(request: Request) -> Response:
        return Response(listed(scripts, request), 200, _HEADERS, "text/javascript")

    async def published(request: Request) -> Response:
        return HTMLResponse(
            listed(session.pages, request), 200, _HEADERS | {"Content-Security-Policy": "sandbox allow-scripts"}
        )

    async def api(request: Request) -> Response:
        if (name := request.path_params["name"]) not in HANDLERS:
            raise HTTPException(404, f"there is no such request; they are {', '.join(HANDLERS)}")
        try:
            body = await _body(request, MOST_FILE_BYTES if name in _TAKING_FILES else MOST_JSON_BYTES)
        except ClientDisconnect:
            return Response(status_code=400)
        return await _until_hung_up(request, lambda: _answer(session, name, body, dict(request.query_params)))

    def refuse(request: Request, error: Any) -> Response:
        return _json({"error": error.detail}, error.status_code, error.headers)

    routes = [
        Route("/", home),
        Route("/static/{name}", static),
        Route("/pages/{name}", published),
        Route("/api/{name:path}", api, methods=["POST"]),
    ]
    guard = Middleware(_Guard, token=token, port=port)
    return Starlette(routes=routes, middleware=[guard], exception_handlers={HTTPException: refuse})
