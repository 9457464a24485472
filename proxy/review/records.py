"""The part of an audit record that reviewing needs. Fields that a later release adds are ignored."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from detector.evaluation.terminal import printable
from detector.findings import Kind
from proxy.audit import SCHEMA_VERSION, Scanned
from proxy.audit.record import LONGEST_EXCERPT
from proxy.policy import Action, Policy
from proxy.review.lines import Line, Lines

_OTHER_EVENTS = ("policy_reloaded", "policy_rejected", "records_lost")
_TO_SPACES = str.maketrans("\n\r\t\xa0", "    ")


def visible(text: str) -> str:
    """Spells out what could steer a terminal, reorder a page or hide in either. Line breaks become spaces."""
    text = text[:LONGEST_EXCERPT]
    return text if text.isprintable() else printable(text.translate(_TO_SPACES))


# Callers wrote much of a record, so every string is made harmless here, on its way in.
Text = Annotated[str, AfterValidator(visible)]
Score = Annotated[float, Field(ge=0, le=1)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Finding(_Part):
    kind: Kind
    action: Action
    score: Score
    threshold: Score
    hash: Text
    path: Text = ""
    tool: Text | None = None
    exempt: bool = False
    spans: tuple[tuple[int, int], ...] = ()
    layers: dict[Text, float] = Field(default_factory=dict)
    unmasked: tuple[Text, ...] = ()
    position: tuple[float, float] | None = None
    atlas: Text = ""
    excerpt: Text | None = Field(default=None, repr=False)

    def is_exempt_under(self, policy: Policy) -> bool:
        listed = any(self.hash.startswith(entry) or entry.startswith(self.hash) for entry in policy.exemptions)
        # An exemption also holds inside a longer passage, whose hash differs. Only the record can tell of that.
        return listed or (self.exempt and bool(policy.exemptions))


class GuardFinding(_Part):
    stage: Text
    reason: Text
    action: Action
    tool: Text | None = None
    domain: Text | None = None
    owasp: Text = ""
    atlas: Text | None = None


class Inspection(_Part):
    """What the sieve made of one request, whether in the proxy or just now."""

    request_id: Text
    """For a request body, its file and line."""
    action: Action
    would_action: Action | None = None
    scan: Scanned
    error: Text | None = None
    caller: Text | None = None
    policy_version: Text
    detector_version: Text
    findings: tuple[Finding, ...] = ()
    segments: dict[Kind, dict[str, Score]] = Field(default_factory=dict)

    @property
    def enforced(self) -> Action:
        """What was done or, in monitor mode, would have been."""
        return self.would_action or self.action

    @property
    def was_read(self) -> bool:
        return self.scan in (Scanned.CLEAN, Scanned.FLAGGED)

    def finding_behind(self, kind: Kind, score: float) -> Finding | None:
        """A record does not say which segment a finding is in, but a segment scores what its worst passage does."""
        return next((found for found in self.findings if found.score == score and found.kind is kind), None)


class Record(Inspection):
    time: AwareDatetime
    profile: Text | None = None
    trace_id: Text | None = None
    findings_omitted: int = Field(default=0, ge=0, lt=2**32)
    guard_findings: tuple[GuardFinding, ...] = ()
    reply_scan: Scanned = Scanned.SKIPPED

    @property
    def is_refusal(self) -> bool:
        """It was blocked, or would have been, and no finding asked for that."""
        asked = {found.action for found in self.findings} | {found.action for found in self.guard_findings}
        return self.enforced is Action.BLOCK and Action.BLOCK not in asked


def is_audit(line: Line) -> bool:
    return "schema_version" in line.value and "event" in line.value


def as_record(line: Line, lines: Lines) -> Record | None:
    """None for another event, or for a line that had to be skipped."""
    if line.value["schema_version"] != SCHEMA_VERSION:
        lines.skip(line.place, f"its schema_version is not {SCHEMA_VERSION}, the one that this release reads")
    elif line.value["event"] == "request":
        try:
            return Record.model_validate(line.value)
        except ValidationError as error:
            lines.skip(line.place, f"an audit record whose field {error.errors()[0]['loc'][0]} is missing or wrong")
    elif line.value["event"] not in _OTHER_EVENTS:
        lines.skip(line.place, "an event that this release does not know")
    return None


def audit_lines(lines: Lines) -> Iterator[Line]:
    for line in lines:
        if is_audit(line):
            yield line
        else:
            lines.skip(line.place, "not an audit record, as `promptsieve serve` writes them")
