"""Pages of one file, which work offline."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from drivegen.datamodules.folders import whole_file


def write_page(path: Path, template: str, **values: Any) -> None:
    """Every value is escaped, so users' names stay text."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    with whole_file(path) as partial:
        environment.get_template(template).stream(values).dump(str(partial), "utf-8", "backslashreplace")


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
