"""An SDK server over streamable HTTP and SSE, in a thread, with OAuth if asked for."""

import asyncio
import secrets
import socket
import threading
import time
from typing import Annotated

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthToken
from pydantic import BaseModel, Field


class Colour(BaseModel):
    colour: str


class Authority:
    """An authorization server whose user agrees to everything."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.logins = 0

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        self.logins += 1
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            **params.model_dump(exclude={"scopes", "state"}),
            code=code,
            scopes=[],
            expires_at=time.time() + 600,
            client_id=client.client_id,
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.get(code)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, *grant):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def revoke_token(self, token):
        self.access.clear()


class RemoteServer:
    def __init__(self, transport="http", *, oauth=False, port=0, json_response=False):
        self._listener = socket.create_server(("127.0.0.1", port))
        self.port = self._listener.getsockname()[1]
        origin = f"http://127.0.0.1:{self.port}"
        self.url = origin + ("/sse" if transport == "sse" else "/mcp")
        self.requests = []
        """The headers of each request."""
        self.events = []
        self.forgotten_sessions = set()
        self.authority = Authority() if oauth else None
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=self.url,
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        mcp = MCPServer("remote", auth_server_provider=self.authority, auth=auth if oauth else None)
        self._add_tools(mcp)
        self._app = (
            mcp.sse_app()
            if transport == "sse"
            else mcp.streamable_http_app(json_response=json_response)
        )
        config = uvicorn.Config(
            self._record, interface="asgi3", log_config=None, timeout_graceful_shutdown=0.2
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._server.should_exit = True
        self._thread.join()
        self._listener.close()

    def forget_sessions(self):
        self.forgotten_sessions |= {
            r["mcp-session-id"] for r in self.requests if "mcp-session-id" in r
        }

    async def _record(self, scope, receive, send):
        headers = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
        self.requests.append(headers)
        if headers.get("mcp-session-id") in self.forgotten_sessions:
            await send({"type": "http.response.start", "status": 404})
            await send({"type": "http.response.body"})
        else:
            await self._app(scope, receive, send)

    def _add_tools(self, mcp):
        @mcp.tool()
        def add(a: int, b: int) -> int:
            self.events.append("add")
            return a + b

        @mcp.tool()
        def locate(
            region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
        ) -> str:
            return region

        @mcp.tool()
        async def grow(ctx: Context) -> None:
            mcp.add_tool(add, name="plus")
            if ctx.protocol_version == "2026-07-28":
                await ctx.notify_tools_changed()
            else:
                await ctx.session.send_tool_list_changed()

        @mcp.tool()
        def flood(size: int) -> str:
            return "x" * size

        @mcp.tool()
        async def linger(ctx: Context) -> None:
            await ctx.report_progress(1, 2)
            try:
                await asyncio.sleep(100)
            finally:
                self.events.append("cancelled")

        @mcp.tool()
        async def ask(ctx: Context) -> str:
            return (await ctx.elicit("Which colour?", Colour)).data.colour
