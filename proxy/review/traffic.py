"""Traffic is audit records, which hold scores, or request bodies, which are scanned as the proxy would."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from proxy.audit import Scanned, describe
from proxy.dialects import CHAT, COMPLETIONS, MESSAGES, RESPONSES, Dialect
from proxy.dialects.body import objects_in
from proxy.errors import Refusal
from proxy.policy import Action, Policy
from proxy.review.lines import Line, Lines
from proxy.review.records import Inspection, Record, as_record, is_audit
from proxy.server.routes import SCANNED
from proxy.sieve import Sieve

_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "document", "search_result", "image", "thinking")


@dataclass(frozen=True, slots=True)
class Body:
    place: str
    raw: bytes = field(repr=False)
    dialect: Dialect

    def inspect(self, sieve: Sieve, policy: Policy) -> Inspection:
        try:
            if len(self.raw) > policy.limits.body_bytes:
                raise Refusal(413, "body_too_large", "The request is larger than limits.body_bytes.")
            verdict = sieve.inspect(self.raw, self.dialect, policy)
        except Refusal as refusal:
            outcome: dict[str, Any] = {"action": Action.BLOCK, "scan": Scanned.FAILED, "error": refusal.code}
        else:
            outcome = describe(verdict, excerpts=True) | {"action": verdict.action, "scan": Scanned.of(verdict)}
        versions = {"policy_version": policy.version, "detector_version": sieve.detector.version}
        return Inspection.model_validate({"request_id": self.place} | versions | outcome)


def read_traffic(lines: Lines) -> Iterator[Record | Body]:
    empty = True
    for line in lines:
        if request := as_record(line, lines) if is_audit(line) else _as_body(line, lines):
            empty = False
            yield request
    if empty:
        raise lines.found_nothing("audit records or request bodies")


def profile_of(record: Record, policy: Policy) -> str | None:
    """By the caller's key and not by the recorded name, since the profile may be newer than the log."""
    caller = record.caller
    owners = (name for name, profile in policy.profiles.items() for key in profile.keys if key[:16] == caller)
    return next(owners, None)


def _as_body(line: Line, lines: Lines) -> Body | None:
    url, body = line.value.get("url"), line.value.get("body")
    if isinstance(url, str) and isinstance(body, dict):  # As in OpenAI's batch files.
        dialect = next((dialect for route, dialect in SCANNED.items() if url.partition("?")[0].endswith(route)), None)
        if dialect:
            return Body(line.place, json.dumps(body).encode(), dialect)
        lines.skip(line.place, "its url is not a route that is scanned")
    elif dialect := _dialect_of(line.value):
        return Body(line.place, line.text.strip().encode(), dialect)
    else:
        lines.skip(line.place, "neither an audit record nor a request body with messages, input or prompt")
    return None


def _dialect_of(body: dict[str, Any]) -> Dialect | None:
    if "messages" in body:
        blocks = (block for message in objects_in(body["messages"]) for block in objects_in(message.get("content")))
        anthropic = (
            "system" in body
            or any("input_schema" in tool for tool in objects_in(body.get("tools")))
            or any(block.get("type") in _ANTHROPIC_BLOCKS for block in blocks)
        )
        return MESSAGES if anthropic else CHAT
    if "input" in body or "instructions" in body or isinstance(body.get("prompt"), dict):
        return RESPONSES
    return COMPLETIONS if "prompt" in body else None
