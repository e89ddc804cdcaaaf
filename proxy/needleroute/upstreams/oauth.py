"""OAuth for remote servers. Only `login` ever opens a browser."""

from collections.abc import Awaitable, Callable
from functools import partial

from mcp.client.oauth import (
    AuthorizationHandler,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from needleroute.config.upstreams import UpstreamConfig
from needleroute.upstreams.listing import logins_folder
from needleroute_runtime.errors import NeedleRouteError


async def stored_login(config: UpstreamConfig) -> UserAuth | None:
    """Return what signs requests and refreshes tokens, if the user has logged in."""
    if not logins_folder().is_dir():
        return None
    auth = _auth(config)
    return auth if await auth.get_tokens() else None


async def log_in(
    config: UpstreamConfig, open_url: Callable[[str], Awaitable[object]] | None = None
) -> None:
    try:
        await _auth(config, partial(authorize_in_browser, open_url=open_url)).authorize()
    except PreRegistrationRequiredError as error:
        raise NeedleRouteError(
            f"{config.name} needs a registered client: register one with {error.issuer}, then "
            "set issuer, client_id and redirect_uri under this server's oauth key"
        ) from error
    except (OAuthError, ValueError) as error:
        raise NeedleRouteError(f"cannot log in to {config.name}: {error}") from error


async def log_out(config: UpstreamConfig) -> None:
    try:
        await _auth(config).delete_tokens()
    except OAuthError as error:
        raise NeedleRouteError(f"cannot log out of {config.name}: {error}") from error


def _auth(config: UpstreamConfig, handler: AuthorizationHandler | None = None) -> UserAuth:
    oauth, url = config.oauth, str(config.url)
    client = None
    if oauth.client_id and oauth.issuer:
        client = RegisteredClient(
            issuer=oauth.issuer, client_id=oauth.client_id, client_secret=oauth.client_secret
        )
    settings = ServerSettings(
        client=client,
        issuer=oauth.issuer,
        scopes=oauth.scopes,
        redirect_uri=oauth.redirect_uri,
        allow_fixed_redirect_uri=bool(oauth.issuer),
    )
    app = OAuthApp(
        "NeedleRoute",
        store=FileOAuthStore(logins_folder(), encryption_key=None),
        authorization_handler=handler,
        server_settings={url: settings},
    )
    # Two entries for one URL are two accounts.
    return app.auth(url, user_id="local", account=config.name)
