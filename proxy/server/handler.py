"""One request, from end to end: identify, route, read, scan, decide, forward, guard, relay, record."""

import asyncio
import time
from collections.abc import Callable

from aiohttp import web

from proxy import guards
from proxy.audit import AuditLog, Record, Scanned
from proxy.errors import Refusal
from proxy.policy import Action, Mode
from proxy.server import bodies, callers, headers, routes
from proxy.server.capacity import Capacity
from proxy.server.diagnostics import log
from proxy.server.guarding import Guarding
from proxy.server.lanes import Lanes
from proxy.server.metrics import Metrics
from proxy.server.refusals import injection, refuse
from proxy.server.relay import break_off, chunks, relay
from proxy.server.scanning import scan
from proxy.server.setup import Setup
from proxy.server.tunnel import tunnel, wants_websocket
from proxy.server.upstream import Destination, Outbound


class Handler:
    def __init__(self, setup: Setup, lanes: Lanes, audit: AuditLog, metrics: Metrics) -> None:
        self.setup = setup
        """Replaced on reload. A request keeps the one that it began with."""
        self.capacity = Capacity()
        self.out_of_time = False
        """Set when a drain ends with requests still in flight."""
        self._lanes = lanes
        self._audit = audit
        self._metrics = metrics

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        record = self._new_record(request.method, request.rel_url.raw_path)
        record.trace_id = callers.trace_id(request.headers)
        try:
            with self.capacity.seat(self.setup.policy.limits) as claim, self._metrics.in_flight.track_inprogress():
                return await self._guard(request, self.setup, claim, record)
        except Refusal as refusal:
            return refuse(request, refusal, record)
        except (asyncio.CancelledError, ConnectionError):
            record.error = "shut_down" if self.out_of_time else "caller_left"
            raise
        except Exception:
            log.exception("a request failed", request_id=record.request_id)
            if record.status is not None:
                break_off(request)
            return refuse(request, Refusal(500, "internal_error", "The proxy failed on this request."), record)
        finally:
            self._finish(record)

    def handle_invalid(self, request: web.BaseRequest) -> web.Response:
        """For bytes that never became a request."""
        record = self._new_record(None, None)
        response = refuse(request, Refusal(400, "invalid_http", "Not valid HTTP, or a header is too long."), record)
        self._finish(record)
        return response

    async def _guard(
        self, request: web.BaseRequest, setup: Setup, claim: Callable[[int], None], record: Record
    ) -> web.StreamResponse:
        caller = callers.identify(request.headers, setup.policy)
        policy = setup.policy.for_profile(caller.profile)
        enforcing = policy.mode is Mode.ENFORCE
        record.caller, record.profile, record.mode = caller.fingerprint, caller.profile, policy.mode
        callers.admit(caller, policy)
        if enforcing and self._audit.is_full:
            raise Refusal(503, "audit_unavailable", "The audit log cannot be written, so requests are refused.")

        websocket = wants_websocket(request)
        route = routes.resolve(
            request.method, request.rel_url.raw_path, policy.routes, has_body=request.body_exists, websocket=websocket
        )
        record.route = route.name
        if enforcing and route.refusal:
            raise route.refusal

        body = await bodies.receive(request, policy.limits.body_bytes, claim)
        record.request_bytes = len(body)
        sent_headers = headers.for_upstream(request.headers)

        guarding = None
        if route.dialect is None:
            record.error = route.refusal.code if route.refusal else None
            record.decide(Action.BLOCK if route.refusal else Action.FORWARD)
        else:
            verdict = await scan(request.headers, body, route.dialect, setup.sieve, policy, self._lanes, claim, record)
            if enforcing and verdict:
                if verdict.action is Action.BLOCK:
                    raise injection(verdict, record)
                body = verdict.body
                headers.declare_plain_json(sent_headers)
            if verdict and guards.applies(route.dialect, policy):
                guarding = await Guarding.begin(verdict, route.dialect, policy, record)
                body = guarding.body if enforcing else body
                sent_headers["Accept-Encoding"] = "identity"
            # It holds the parsed request, at several times the body's size, and a reply can take minutes.
            del verdict

        outbound = Outbound(request.method, route.path, request.rel_url.raw_query_string, sent_headers, body, caller)
        if websocket:
            return await tunnel(request, outbound, setup.destination, policy.limits.body_bytes, record)
        return await _forward(request, outbound, setup.destination, guarding, record)

    def _new_record(self, method: str | None, path: str | None) -> Record:
        policy = self.setup.policy
        return Record(method, path, policy.mode, policy.version, self.setup.sieve.detector.version)

    def _finish(self, record: Record) -> None:
        self._audit.write("request", **record.fields())
        self._metrics.count(record)


async def _forward(
    request: web.BaseRequest, outbound: Outbound, destination: Destination, guarding: Guarding | None, record: Record
) -> web.StreamResponse:
    scanned = record.scan in (Scanned.CLEAN, Scanned.FLAGGED)
    started = time.perf_counter()
    async with await destination.send(outbound) as reply:
        record.upstream_seconds = time.perf_counter() - started
        body = chunks(reply, from_model=scanned)
        guarded = guarding is not None and 200 <= reply.status < 300
        if guarding and guarded and reply.content_type == "text/event-stream":
            body = guarding.streamed(body)
        elif guarding and guarded:
            async with destination.faults():
                body = await guarding.whole(body)
        reply_headers = headers.for_caller(reply.headers, record)
        if guarded:
            reply_headers.popall("Content-Length", None)
        location = reply_headers.popall("Location", [""])[0]
        if location and (redirect := destination.redirect_for_caller(location, reply.url, scanned=scanned)):
            reply_headers["Location"] = redirect
        return await relay(request, reply.status, reply_headers, body, record)
