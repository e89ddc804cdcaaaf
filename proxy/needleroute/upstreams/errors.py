"""Why a server gave no answer. Errors that a server itself sends are `RpcError`."""

from needleroute_runtime.errors import NeedleRouteError


class UpstreamError(NeedleRouteError):
    """The message goes on from the server's name: "exited with status 1"."""


class LoginRequiredError(UpstreamError):
    pass


class NotSentError(UpstreamError):
    """The request was never written, or was refused unread, so it is safe to send it again."""
