"""The errors that users are meant to read."""


class NeedleRouteError(Exception):
    """A failure whose message names the cause and the fix. The CLI prints it with no traceback."""

    exit_code = 1


class ModelUnavailableError(NeedleRouteError):
    """A model cannot be found, downloaded or loaded."""
