"""Reads the arguments of the proxy's own tools, with refusals that an agent can act on."""

from needleroute.wire.codec import UnreadableMessageError, decode
from needleroute.wire.protocol import Json
from needleroute_runtime.errors import NeedleRouteError

MAX_IDS = 1000


def read_arguments(parent: Json) -> Json | None:
    """An object, which some models send as a JSON string."""
    value = parent.get("arguments")
    if isinstance(value, str):
        try:
            return decode(value.encode(errors="surrogatepass")) if value.strip() else None
        except UnreadableMessageError:
            pass
    elif value is None or isinstance(value, dict):
        return value
    raise NeedleRouteError("`arguments` must be a JSON object")


def read_text(parent: Json, key: str) -> str:
    value = parent.get(key)
    if not isinstance(value, str) or not value.strip():
        raise NeedleRouteError(f"`{key}` must be text, and not empty")
    return value


def read_flag(parent: Json, key: str) -> bool:
    value = parent.get(key)
    if value is not None and not isinstance(value, bool):
        raise NeedleRouteError(f"`{key}` must be true or false")
    return bool(value)


def read_ids(parent: Json, key: str) -> list[str]:
    value = parent.get(key) or []
    if isinstance(value, list) and len(value) <= MAX_IDS and all(isinstance(i, str) for i in value):
        return value
    raise NeedleRouteError(f"`{key}` must be a list of at most {MAX_IDS} tool ids")


def read_integer(parent: Json, key: str) -> int | None:
    """A whole number, which models also write as "5" or 5.0."""
    value = parent.get(key)
    if value is None:
        return None
    digits = str(value).removesuffix(".0")
    if len(digits) > 9 or not digits.removeprefix("-").isdecimal():
        raise NeedleRouteError(f"`{key}` must be a whole number of a sensible size")
    return int(digits)
