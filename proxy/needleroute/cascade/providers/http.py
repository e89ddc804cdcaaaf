"""One JSON request to a provider: no retries, no redirects, bounded in size and time."""

import re
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from needleroute.cascade.providers.base import Answer, ProviderError, failure_for_status
from needleroute.cascade.providers.credentials import api_key, base_url
from needleroute.cascade.request import from_json, to_json
from needleroute.config.cascade import ProviderConfig

MAX_RESPONSE_BYTES = 32_000_000
CONNECT_TIMEOUT_S = 5.0
POOL_SIZE = 64
_RETRY_DELAY = re.compile(rb'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')


class JsonEndpoint:
    def __init__(self, config: ProviderConfig, path: str) -> None:
        parts = urlsplit(base_url(config))
        root = parts.path.rstrip("/").removesuffix(path)
        parts = parts._replace(path=root.removesuffix(path.rpartition("/")[0]) + path)
        self.host = parts.hostname or ""
        self.is_local = self.host in ("localhost", "127.0.0.1", "::1")
        self._config = config
        self._url = parts
        self._pool: urllib3.HTTPConnectionPool | None = None

    def post(
        self,
        body: dict[str, Any],
        headers: dict[str, str],
        timeout_s: float,
        parse: Callable[[Any], Answer],
    ) -> Answer:
        response, data = self._exchange(to_json(body), headers, timeout_s)
        try:
            payload = from_json(data)
        except ValueError:
            payload = None
        error = _error_in(payload)
        if response.status != 200 or error is not None:
            status = response.status
            if status == 200:  # OpenRouter reports an upstream's failure inside a success.
                code = (error or {}).get("code")
                status = code if isinstance(code, int) and code >= 400 else 502
            message = str((error or {}).get("message") or data[:2000].decode(errors="replace"))
            if key := api_key(self._config):
                message = message.replace(key, "[key]")
            wait = wait_hint(response.headers, data)
            raise ProviderError(failure_for_status(status), f"HTTP {status}: {message}", wait)
        try:
            return parse(payload)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as cause:
            raise ProviderError("bad_response", "the reply is not in this API's form") from cause

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
            self._pool = None

    def _connections(self) -> urllib3.HTTPConnectionPool:
        if self._pool is None:
            is_direct = self.is_local or proxy_bypass(self.host)
            proxy = None if is_direct else getproxies().get(self._url.scheme)
            try:
                self._pool = _pool_manager(proxy).connection_from_url(self._url.geturl())
            except urllib3.exceptions.HTTPError as error:  # Its text may quote a password.
                detail = "base_url or the proxy in the environment is not an HTTP URL"
                raise ProviderError("misconfigured", detail) from error
        return self._pool

    def _exchange(
        self, body: bytes, headers: dict[str, str], timeout_s: float
    ) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        deadline, pool, url = time.monotonic() + timeout_s, self._connections(), self._url
        if pool.proxy is None or url.scheme == "https":  # Only a plain proxy needs the whole URL.
            url = url._replace(scheme="", netloc="")
        try:
            response = pool.urlopen(
                "POST",
                url.geturl(),
                body=body,
                headers={"content-type": "application/json", **headers},
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=urllib3.Timeout(total=timeout_s, connect=CONNECT_TIMEOUT_S),
                preload_content=False,
            )
            return response, _read(response, deadline)
        except (urllib3.exceptions.ReadTimeoutError, TimeoutError) as error:
            raise ProviderError("timeout", f"timed out after {timeout_s:.3g} s") from error
        except (urllib3.exceptions.HTTPError, OSError) as error:
            detail = f"{self.host} cannot be reached: {error.__cause__ or error}"
            raise ProviderError("unreachable", detail) from error


def wait_hint(headers: Mapping[str, str], body: bytes = b"") -> float | None:
    """How long the provider asks us to wait, in seconds. Header names are in lower case."""
    try:
        if milliseconds := headers.get("retry-after-ms") or headers.get("x-amz-retry-after"):
            return float(milliseconds) / 1000
        if value := headers.get("retry-after"):
            if value[0].isdigit():
                return float(value)
            return parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return None
    return float(delay[1]) if (delay := _RETRY_DELAY.search(body)) else None


def _read(response: urllib3.BaseHTTPResponse, deadline: float) -> bytes:
    """Some servers keep a slow request alive with spaces, so a socket's time-out is not enough."""
    data = bytearray()
    try:
        while chunk := response.read1(65536):
            data += chunk
            if len(data) > MAX_RESPONSE_BYTES:
                raise ProviderError("bad_response", f"the reply is over {MAX_RESPONSE_BYTES} bytes")
            if response.length_remaining == 0:
                break
            if time.monotonic() > deadline:
                raise TimeoutError
    except BaseException:
        response.close()
        raise
    finally:
        response.release_conn()
    return bytes(data)


def _error_in(payload: Any) -> dict[str, Any] | None:
    if isinstance(payload, list) and payload:  # Gemini wraps its errors in a list.
        payload = payload[0]
    error = payload.get("error") if isinstance(payload, dict) else None
    return {"message": error} if error and not isinstance(error, dict) else error or None


def _pool_manager(proxy: str | None) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager(maxsize=POOL_SIZE)
    url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    headers = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth))
    return urllib3.ProxyManager(url.url, proxy_headers=headers, maxsize=POOL_SIZE)
