"""The demo's MCP servers. Run as `python -m needleroute.demo.servers NAME`, in a scratch folder."""

import calendar
import hashlib
import json
import shutil
import statistics
import sys
import uuid
from collections import Counter
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

READ_ONLY = ToolAnnotations(read_only_hint=True)
files, clock, toolbox = (
    MCPServer(name, log_level="ERROR") for name in ("files", "clock", "toolbox")
)


def _inside(path: str) -> Path:
    resolved = Path(path).resolve()
    if not resolved.is_relative_to(Path.cwd().resolve()):
        raise ValueError(f"{path} is outside the demo's folder")
    return resolved


@files.tool(annotations=READ_ONLY)
def read_file(path: str) -> str:
    """Read the contents of a text file."""
    return _inside(path).read_text(encoding="utf-8")


@files.tool(annotations=READ_ONLY)
def list_directory(path: str = ".") -> str:
    """List the files and folders in a directory."""
    return ", ".join(sorted(entry.name for entry in _inside(path).iterdir()))


@files.tool(annotations=READ_ONLY)
def search_files(text: str) -> str:
    """Find the files whose contents contain a piece of text."""
    found = (path for path in Path().rglob("*.txt") if text in path.read_text(encoding="utf-8"))
    return ", ".join(map(str, found))


@files.tool()
def append_to_file(path: str, line: str) -> str:
    """Add a line to the end of a text file."""
    with _inside(path).open("a", encoding="utf-8") as stream:
        stream.write(line + "\n")
    return f"Added a line to {path}"


@files.tool()
def copy_file(source: str, destination: str) -> str:
    """Copy a file, overwriting the destination."""
    shutil.copyfile(_inside(source), _inside(destination))
    return f"Copied {source} to {destination}"


@files.tool()
def delete_file(path: str) -> str:
    """Delete a file for good."""
    _inside(path).unlink()
    return f"Deleted {path}"


@clock.tool(annotations=READ_ONLY)
def get_current_time(
    timezone: Annotated[str, Field(description="An IANA time zone name, such as 'Europe/Paris'")],
) -> str:
    """Get the current time in a time zone."""
    return datetime.now(ZoneInfo(timezone)).isoformat(timespec="seconds")


@clock.tool(annotations=READ_ONLY)
def days_between(start: date, end: date) -> int:
    """Count the days from one date to another."""
    return (end - start).days


@clock.tool(annotations=READ_ONLY)
def add_days(start: date, days: int) -> str:
    """Give the date that is a number of days after another."""
    return str(start + timedelta(days))


@clock.tool(annotations=READ_ONLY)
def weekday(day: date) -> str:
    """Name the day of the week on which a date falls."""
    return calendar.day_name[day.weekday()]


@toolbox.tool(annotations=READ_ONLY)
def generate_uuid() -> str:
    """Generate a random UUID, a unique identifier."""
    return str(uuid.uuid4())


@toolbox.tool(annotations=READ_ONLY)
def hash_text(text: str, algorithm: Literal["sha256", "sha512", "md5"] = "sha256") -> str:
    """Compute the checksum of a piece of text."""
    return hashlib.new(algorithm, text.encode()).hexdigest()


@toolbox.tool(annotations=READ_ONLY)
def format_json(text: str, indent: int = 2) -> str:
    """Pretty-print a JSON document."""
    return json.dumps(json.loads(text), indent=indent)


@toolbox.tool(annotations=READ_ONLY)
def most_common_words(text: str, limit: int = 5) -> dict[str, int]:
    """Count how often the most frequent words occur in a text."""
    return dict(Counter(text.lower().split()).most_common(limit))


@toolbox.tool(annotations=READ_ONLY)
def summarize_numbers(numbers: list[float]) -> dict[str, float]:
    """Give the mean and the median of a list of numbers."""
    return {"mean": statistics.fmean(numbers), "median": statistics.median(numbers)}


if __name__ == "__main__":
    {"files": files, "clock": clock, "toolbox": toolbox}[sys.argv[1]].run()
