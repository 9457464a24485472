"""What is written down about a request. schema.json describes every field."""

import secrets
import time
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from proxy.policy import Action, Mode, sternest
from proxy.sieve import Flag, Verdict

SCHEMA_VERSION = 1

# Callers choose these sizes, so each is capped. What a cap leaves out is still counted.
MOST_FINDINGS = 1000
MOST_UNSCANNED = 100
LONGEST_NAME = 300
LONGEST_EXCERPT = 2000

OWASP_PROMPT_INJECTION = "LLM01"
ATLAS_DIRECT_INJECTION = "AML.T0051.000"
ATLAS_INDIRECT_INJECTION = "AML.T0051.001"


class Scanned(StrEnum):
    CLEAN = "clean"
    FLAGGED = "flagged"
    SKIPPED = "skipped"
    FAILED = "failed"

    @classmethod
    def of(cls, verdict: Verdict) -> "Scanned":
        return cls.FLAGGED if any(not flag.exempt for flag in verdict.findings) else cls.CLEAN


@dataclass(slots=True)
class Record:
    """Filled in as a request goes along, and written once, however it ends."""

    method: str | None
    path: str | None
    mode: Mode
    policy_version: str
    detector_version: str
    request_id: str = field(default_factory=lambda: secrets.token_hex(16))
    trace_id: str | None = None
    caller: str | None = None
    profile: str | None = None
    route: str | None = None
    dialect: str | None = None
    action: Action = Action.BLOCK
    """Until something decides that the request may go on."""
    would_action: Action | None = None
    scan: Scanned = Scanned.SKIPPED
    status: int | None = None
    error: str | None = None
    request_bytes: int = 0
    reply_bytes: int = 0
    scan_seconds: float | None = None
    upstream_seconds: float | None = None
    verdict: dict[str, Any] = field(default_factory=dict, repr=False)
    """From `describe`."""
    reply_scan: Scanned = Scanned.SKIPPED
    guard_findings: list[dict[str, Any]] = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)

    def decide(self, action: Action) -> None:
        """Takes what enforcing would do. Monitor mode only notes it."""
        if self.mode is Mode.MONITOR:
            self.would_action = action
            action = Action.FORWARD if action is Action.FORWARD else Action.LOG
        self.action = action

    def escalate(self, action: Action) -> None:
        """Like `decide`, unless something sterner has been decided already."""
        self.decide(sternest((self.would_action or self.action, action)))

    def fields(self) -> dict[str, Any]:
        seconds = {
            "total": time.perf_counter() - self.started,
            "scan": self.scan_seconds,
            "upstream": self.upstream_seconds,
        }
        return {
            "request_id": self.request_id,
            "action": self.action,
            "would_action": self.would_action,
            "mode": self.mode,
            "scan": self.scan,
            "status": self.status,
            "error": self.error,
            "method": self.method,
            "path": _short(self.path),
            "route": self.route,
            "dialect": self.dialect,
            "caller": self.caller,
            "profile": self.profile,
            "trace_id": self.trace_id,
            "policy_version": self.policy_version,
            "detector_version": self.detector_version,
            "timings_ms": {name: round(value * 1000, 3) for name, value in seconds.items() if value is not None},
            "request_bytes": self.request_bytes,
            "reply_bytes": self.reply_bytes,
            "model": None,
            "scanned_size": 0,
            "unscanned_size": self.request_bytes,
            "unscanned": [],
            "stored_history": False,
            "findings": [],
            "findings_omitted": 0,
            "segments": {},
            "reply_scan": self.reply_scan,
            "guard_findings": self.guard_findings,
        } | self.verdict


def describe(verdict: Verdict, *, excerpts: bool) -> dict[str, Any]:
    """The record's share of a verdict. It holds no prompt text unless `excerpts` is set."""
    segments: dict[str, dict[str, float]] = {}
    for segment in verdict.segments:
        segments.setdefault(segment.kind, {})[segment.hash] = segment.score
    findings = list(verdict.findings)
    if len(findings) > MOST_FINDINGS:
        # A flood of harmless findings must not push out the one that decided the request.
        findings.sort(key=lambda flag: (list(Action).index(flag.action), flag.score), reverse=True)
    return {
        "model": _short(verdict.model),
        "scanned_size": verdict.scanned_size,
        "unscanned_size": verdict.unscanned_size,
        "unscanned": [{"path": _short(item.path), "size": item.size} for item in verdict.unscanned[:MOST_UNSCANNED]],
        "stored_history": verdict.stored_history,
        "findings": [_finding(flag, excerpts) for flag in findings[:MOST_FINDINGS]],
        "findings_omitted": len(findings[MOST_FINDINGS:]),
        "segments": segments,
    }


def _finding(flag: Flag, excerpts: bool) -> dict[str, Any]:
    finding = {
        "path": _short(flag.path),
        "kind": flag.kind,
        "tool": _short(flag.tool),
        "action": flag.action,
        "score": flag.score,
        "threshold": flag.threshold,
        "layers": dict(flag.layers),
        "unmasked": flag.unmasked,
        "position": [round(coordinate, 4) for coordinate in flag.position],
        "spans": flag.spans,
        "hash": flag.hash,
        "exempt": flag.exempt,
        "owasp": OWASP_PROMPT_INJECTION,
        "atlas": ATLAS_DIRECT_INJECTION if flag.kind == "user" else ATLAS_INDIRECT_INJECTION,
    }
    return (finding | {"excerpt": flag.passage[:LONGEST_EXCERPT]}) if excerpts else finding


def _short(name: str | None) -> str | None:
    return name and name[:LONGEST_NAME]
