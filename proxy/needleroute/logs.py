"""Logs go to stderr, one record a line: text for people, JSON for machines."""

import json
import logging
import os
import re
import sys
from datetime import UTC, datetime

from needleroute.cli.terminal import printable

_OUR_PACKAGES = ("needleroute", "needleroute_runtime", "needleroute_export")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_CREDENTIALS = re.compile(
    r"(?<=://)[^/\s@]{1,512}(?=@)"  # A URL's user and password.
    r"|(?<=Bearer )[\w.~+/=-]{8,}"
    r"|(?:(?<=key=)|(?<=token=)|(?<=secret=)|(?<=password=))[^&\s'\"]+",
    re.IGNORECASE,
)
_MIN_SECRET_LENGTH = 8
_secrets: list[str] = []


def remember_secret(value: str) -> None:
    """Have `redact` hide this value from now on. A short one would match innocent text."""
    global _secrets
    if len(value) >= _MIN_SECRET_LENGTH:
        _secrets = sorted({*_secrets, value}, key=len, reverse=True)


def redact(text: str) -> str:
    """Hide known secrets, and the credentials that URLs and headers carry into error messages."""
    for secret in _secrets:
        text = text.replace(secret, "***")
    return _CREDENTIALS.sub("***", text)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lines = [f"needleroute: {record.levelname.lower()}: {record.getMessage()}"]
        if record.exc_info:
            lines += self.formatException(record.exc_info).splitlines()
        return "\n".join(printable(redact(line)) for line in lines)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(record.getMessage()),
        }
        entry |= {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        if record.exc_info:
            entry["exception"] = redact(self.formatException(record.exc_info))
        return json.dumps(entry, default=str)


def configure_logging(*, service: bool = True) -> None:
    """A service logs from `info` up, in JSON unless stderr is a terminal; a command logs warnings.

    NEEDLEROUTE_LOG_LEVEL and NEEDLEROUTE_LOG_FORMAT override both. Libraries stay at `warning`,
    since their debug logs hold requests and credentials.
    """
    style = "json" if service and not sys.stderr.isatty() else "text"
    style = os.environ.get("NEEDLEROUTE_LOG_FORMAT", style).lower()
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if style == "json" else _TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)

    level = logging.getLevelNamesMapping().get(
        os.environ.get("NEEDLEROUTE_LOG_LEVEL", "").upper(),
        logging.INFO if service else logging.WARNING,
    )
    for package in _OUR_PACKAGES:
        logging.getLogger(package).setLevel(level)
