"""`${NAME}`, `${NAME:-default}` and `~` in config values."""

import os
import re
from collections.abc import Callable, Container
from typing import Any

from needleroute.config.errors import key_path
from needleroute.logs import remember_secret

VARIABLE = re.compile(r"\$\$\{|\$\{(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\}")
_SECRET_NAME = re.compile("key|token|secret|pass|auth|credential|^input_", re.IGNORECASE)

Location = tuple[str | int, ...]


class UnsetVariableError(ValueError):
    pass


def map_text(value: Any, change: Callable[[str, Location], str], at: Location = ()) -> Any:
    """Apply `change` to every string value in a nest of dicts and lists."""
    if isinstance(value, dict):
        return {key: map_text(item, change, (*at, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change, (*at, index)) for index, item in enumerate(value)]
    return change(value, at) if isinstance(value, str) else value


def expand_variables(value: Any, own: Container[str] = ()) -> Any:
    """Raises `UnsetVariableError`. `$${` stands for a literal `${`.

    A command may name a variable of the server's `own` env, which the program expands itself.
    """

    def expand(text: str, at: Location) -> str:
        def replace(match: re.Match[str]) -> str:
            name, default = match["name"], match["default"]
            if name is None:
                return "${"
            if _SECRET_NAME.search(name):
                remember_secret(os.environ.get(name, ""))
            if default is not None:
                return os.environ.get(name) or default
            if name in os.environ:
                return os.environ[name]
            if name in own and at[:1] == ("command",):
                return match[0]
            raise UnsetVariableError(
                f"{key_path(at)}: the environment variable {name} is not set;"
                f" set it, or give a default as in ${{{name}:-value}}"
            )

        return VARIABLE.sub(replace, text)

    return map_text(value, expand)


def expand_home(text: str) -> str:
    """Only a path's `~` counts: `~1.2` is a version range."""
    is_path = text == "~" or text.startswith(("~/", "~\\"))
    return os.path.expanduser(text) if is_path else text  # noqa: PTH111 - Path drops a final slash.
