"""Guards the imports that need the `export` extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from needleroute_runtime.errors import ModelUnavailableError


@contextmanager
def needs_export_extra(purpose: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ModelUnavailableError(
            f"{purpose} needs the `export` extra ({error}); install NeedleRoute with `[export]`"
        ) from error
