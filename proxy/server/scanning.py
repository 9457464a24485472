"""Runs the sieve off the event loop, and writes its outcome into the request's record."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from multidict import MultiMapping

from proxy.audit import Record, Scanned, describe
from proxy.dialects import Dialect
from proxy.errors import Refusal
from proxy.policy import Action, Mode, Policy
from proxy.server.bodies import inflate
from proxy.server.diagnostics import log
from proxy.server.lanes import Lanes
from proxy.sieve import Sieve, Verdict


async def scan(
    headers: MultiMapping[str],
    body: bytes,
    dialect: Dialect,
    sieve: Sieve,
    policy: Policy,
    lanes: Lanes,
    claim: Callable[[int], None],
    record: Record,
) -> Verdict | None:
    """Where there can be no verdict, the request is refused; only monitor mode goes on, with None."""
    record.dialect, record.scan = dialect.name, Scanned.FAILED
    started = time.perf_counter()
    try:
        raw = await inflate(headers, body, policy.limits.body_bytes)
        claim(len(raw) - len(body))
        record.request_bytes = len(raw)
        job = partial(_inspect, sieve, raw, dialect, policy, record)
        verdict, record.verdict = await lanes.for_size(len(raw)).run(job, policy.limits)
    except Refusal as refusal:
        if policy.mode is Mode.ENFORCE or refusal.code == "body_too_large":
            raise
        record.error = refusal.code
        record.decide(Action.BLOCK)
        return None
    finally:
        record.scan_seconds = time.perf_counter() - started
    record.scan = Scanned.of(verdict)
    record.decide(verdict.action)
    return verdict


def _inspect(
    sieve: Sieve, raw: bytes, dialect: Dialect, policy: Policy, record: Record
) -> tuple[Verdict, dict[str, Any]]:
    try:
        verdict = sieve.inspect(raw, dialect, policy)
    except Refusal:
        raise
    except Exception:
        log.exception("a scan failed", request_id=record.request_id)
        raise Refusal(500, "scan_failed", "The request could not be scanned, so it was not forwarded.") from None
    return verdict, describe(verdict, excerpts=policy.audit.excerpts)
