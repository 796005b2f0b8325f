"""The pages' JavaScript modules."""

from __future__ import annotations

from importlib.resources import files


def scripts_in(package: str) -> dict[str, str]:
    """The text of each module in a package's folder `static`, by the name of its file."""
    listed = sorted((files(package) / "static").iterdir(), key=lambda each: each.name)
    return {each.name: each.read_text("utf-8") for each in listed if each.name.endswith(".js")}
