"""The connection to the model's API."""

import asyncio
import io
import os
import ssl
import urllib.request
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from proxy.errors import Refusal
from proxy.policy import PolicyError, Upstream
from proxy.server.callers import KEY_HEADERS, Caller

LONGEST_HEADER = 64 * 2**10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_WRITTEN_AT_ONCE = 2**20


@dataclass(frozen=True, slots=True)
class Outbound:
    """A request as it goes upstream."""

    method: str
    path: str
    query: str = field(repr=False)
    headers: CIMultiDict[str] = field(repr=False)
    body: bytes = field(repr=False)
    caller: Caller


def new_session() -> aiohttp.ClientSession:
    """A client that adds, remembers and unpacks nothing."""
    return aiohttp.ClientSession(
        # Many model servers close an idle connection at 5 s, and a request sent at that moment would fail.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        max_line_size=LONGEST_HEADER,
        max_field_size=LONGEST_HEADER,
    )


def tls_context(settings: Upstream) -> ssl.SSLContext | bool:
    """True stands for the system's authorities. A private one is trusted beside them."""
    if settings.ca_file is None:
        return True
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(settings.ca_file)
    except OSError as error:
        raise PolicyError(f"upstream.ca_file: no PEM certificates in {settings.ca_file}: {error.strerror}") from None
    return context


class Destination:
    def __init__(self, session: aiohttp.ClientSession, settings: Upstream, base: URL) -> None:
        self._session = session
        self._base = base
        self._tls = tls_context(settings)
        self._proxy = settings.proxy or _proxy_from_environment(base)
        self._key = _held_key(settings)
        self._timeout = aiohttp.ClientTimeout(connect=settings.connect_seconds, sock_read=settings.read_seconds)
        self._patience = settings.connect_seconds + settings.read_seconds

    async def send(self, request: Outbound) -> aiohttp.ClientResponse:
        # aiohttp writes a file in pieces, which keeps a large body from holding the event loop.
        body = io.BytesIO(request.body) if len(request.body) > _WRITTEN_AT_ONCE else request.body or None
        async with self.faults():
            return await self._session.request(
                request.method,
                self._url(request),
                headers=self._headers(request),
                data=body,
                allow_redirects=False,
                ssl=self._tls,
                proxy=self._proxy,
                timeout=self._timeout,
            )

    async def open_websocket(
        self, request: Outbound, protocols: list[str], largest_message: int
    ) -> aiohttp.ClientWebSocketResponse:
        async with self.faults():
            return await self._session.ws_connect(
                self._url(request),
                headers=self._headers(request),
                protocols=protocols,
                max_msg_size=largest_message,
                ssl=self._tls,
                proxy=self._proxy,
            )

    def redirect_for_caller(self, location: str, reply_url: URL, *, scanned: bool) -> str | None:
        """Where to send a caller whom the upstream redirects, if anywhere: never around the proxy."""
        try:
            target = reply_url.join(URL(location))
        except ValueError:
            return None
        if target.host != self._base.host:
            # An SDK would follow with the original body, which is the one from before redaction.
            return None if scanned else location
        base_path = self._base.raw_path.rstrip("/")
        if (target.scheme, target.port) == (self._base.scheme, self._base.port) and target.raw_path.startswith(
            base_path + "/"
        ):
            return "/v1" + target.raw_path_qs.removeprefix(base_path)
        return None

    def _url(self, request: Outbound) -> URL:
        under_base = request.path.startswith("/v1/")
        url = str(self._base).rstrip("/") + request.path[3:] if under_base else f"{self._base.origin()}{request.path}"
        return URL(f"{url}?{request.query}" if request.query else url, encoded=True)

    def _headers(self, request: Outbound) -> CIMultiDict[str]:
        if self._key is None:
            return request.headers
        headers = request.headers.copy()
        for name in KEY_HEADERS:
            headers.popall(name, None)
        name = request.caller.key_header
        headers[name] = f"Bearer {self._key}" if name == "Authorization" else self._key
        return headers

    @asynccontextmanager
    async def faults(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._patience):
                yield
        except (aiohttp.ClientError, OSError) as error:
            _drop_tracebacks(error)
            raise _refusal_for(error) from None


def _refusal_for(error: Exception) -> Refusal:
    """aiohttp's own messages can quote the URL, with its query, so only the kind of fault is passed on."""
    match error:
        case TimeoutError():
            return Refusal(504, "upstream_timeout", "The upstream did not answer in time.")
        case aiohttp.ClientConnectorCertificateError():
            message = "The upstream's certificate is not trusted. A private authority goes in upstream.ca_file."
            return Refusal(502, "upstream_untrusted", message)
        case aiohttp.WSServerHandshakeError(status=status):
            return Refusal(status if status >= 400 else 502, "upstream_failed", "The upstream declined the WebSocket.")
    return Refusal(502, "upstream_failed", f"The upstream gave no answer ({type(error).__name__}).")


def _drop_tracebacks(error: BaseException | None) -> None:
    """aiohttp leaves a failure to connect in a cycle with its frames. In an outage, their bodies would pile up."""
    while error:
        error.__traceback__, error = None, error.__context__


def _held_key(settings: Upstream) -> str | None:
    if settings.key_env is None:
        return None
    if key := os.environ.get(settings.key_env, "").strip():
        return key
    raise PolicyError("upstream.key_env: the environment variable that it names is not set")


def _proxy_from_environment(base: URL) -> str | None:
    """Read once: aiohttp's `trust_env` would do it for each request, and add passwords from .netrc too."""
    if base.host in _LOOPBACK or urllib.request.proxy_bypass(base.host or ""):
        return None
    proxy = urllib.request.getproxies().get(base.scheme)
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"
