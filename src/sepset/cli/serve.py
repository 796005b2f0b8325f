"""`sepset serve`."""

from __future__ import annotations

import os
import threading

import click

from sepset.cli import arguments as args
from sepset.cli.methods import with_method
from sepset.cli.output import say
from sepset.errors import InputError
from sepset.methods.base import Method
from sepset.model.examples import EXAMPLES


@click.command("serve", epilog=f"MODEL is a file, or an example: {', '.join(EXAMPLES)}.")
@click.argument("model_name", metavar="[MODEL]", required=False)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="P",
    show_default=False,
    help="By default, any free one.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--token", metavar="T", envvar="SEPSET_TOKEN", help="What requests must show; by default random.")
@with_method()
def command(model_name: str | None, port: int, no_browser: bool, token: str | None, method: Method) -> None:
    """Explore and edit a model in the browser, or answer queries as JSON."""
    import webbrowser

    from sepset.workbench.document import Document, Version
    from sepset.workbench.server import Server
    from sepset.workbench.session import Session

    if model_name is not None and os.path.isfile(model_name):
        if model_name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".xlsx", ".parquet", ".cas")):
            raise InputError(f"{model_name} holds cases; run sepset serve with no model, and choose Learn from a table")
        document = Document.of_file(model_name)
    else:
        document = Document(Version(None) if model_name is None else Version(args.open_model(model_name), model_name))
    server = Server(Session(document, method), port, token, say)
    for remark in document.remarks:
        say(remark)
    say("the workbench is at this address, until Ctrl-C:")
    print(server.address, flush=True)
    if not no_browser:
        threading.Thread(target=webbrowser.open, args=[server.single_use_address], daemon=True).start()
    server.serve_forever()
