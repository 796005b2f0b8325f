"""A real workbench on loopback, in a thread of the tests."""

import http.client
import json
import threading
from contextlib import closing, contextmanager

import sepset
from sepset.methods.exact import EXACT
from sepset.workbench.document import Document, Version
from sepset.workbench.server import Server
from sepset.workbench.session import Session


class Client:
    def __init__(self, server, session):
        self.server, self.session, self.address = server, session, server.address

    @property
    def model(self):
        return self.session.document.current().model

    def begin(self, path, body=b"", method="POST", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=60)
        headers = {"Authorization": f"Bearer {self.server.token}"} | headers
        connection.request(method, path, body, {name: value for name, value in headers.items() if value})
        return connection

    def send(self, *request, **headers):
        with closing(self.begin(*request, **headers)) as connection:
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def post(self, name, body=None, /, status=200, **fields):
        response = self.send(f"/api/{name}", json.dumps(fields) if body is None else body)
        assert response.status == status, response.text
        return json.loads(response.text)

    def edit(self, edit, variable, status=200, **fields):
        return self.post("edit", status=status, edits=[{"edit": edit, "variable": variable, **fields}])


@contextmanager
def serving(subject=None, method=EXACT):
    """From a model, a path or nothing."""
    is_path = not isinstance(subject, sepset.Model | None)
    session = Session(Document.of_file(str(subject)) if is_path else Document(Version(subject, "model")), method)
    server = Server(session)
    thread = threading.Thread(target=server.run, args=[[server.socket]])
    thread.start()
    try:
        yield Client(server, session)
    finally:
        server.should_exit = True
        thread.join()
