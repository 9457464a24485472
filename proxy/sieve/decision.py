"""What the policy does with one segment."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from detector.findings import Kind
from proxy.dialects.segments import Form, Segment, json_path
from proxy.policy import Action, Policy, sternest
from proxy.sieve.exemptions import beyond_exemption, passage_hash
from proxy.sieve.redaction import redact, withhold
from proxy.sieve.scanner import HASH_LENGTH, Evidence, Hit, Scanner
from proxy.sieve.spans import Joined, Span, clipped
from proxy.sieve.verdict import Flag

# A rescan reads what is left without the marker, whose own words must neither raise nor lower the score.
_BLANKS = ("\n", "\n")


@dataclass(frozen=True, slots=True)
class Decision:
    action: Action
    flags: tuple[Flag, ...]
    strings: Sequence[str] | None = field(default=None, repr=False)
    """The segment's strings, redacted. None with the action `redact` means that its tool is to be dropped."""


@dataclass(frozen=True, slots=True)
class _Ruling:
    hit: Hit
    action: Action
    spans: list[Span]
    exempt: bool = False


class Decider:
    def __init__(self, scanner: Scanner, policy: Policy, segment: Segment, *, tool_is_chosen: bool = False) -> None:
        self._scanner = scanner
        self._policy = policy
        self._segment = segment
        self._can_drop_tool = segment.definition is not None and not tool_is_chosen

    def decide(self, evidence: Evidence) -> Decision:
        joined = Joined([piece.text for piece in self._segment.pieces])
        rulings = self._rulings(joined, evidence)
        asked = sternest(ruling.action for ruling in rulings)
        action, strings = self._carry_out(asked, joined, evidence, rulings)
        # Those that asked for the sternest action are recorded with what became of it.
        flags = (self._flag(joined, ruling, action if ruling.action is asked else ruling.action) for ruling in rulings)
        return Decision(action, tuple(flags), strings)

    def _carry_out(
        self, asked: Action, joined: Joined, evidence: Evidence, rulings: list[_Ruling]
    ) -> tuple[Action, list[str] | None]:
        """Takes out the least that leaves nothing flagged: the passages, then their regions, then everything."""
        segment = self._segment
        if asked in (Action.FORWARD, Action.LOG):
            return asked, None
        if segment.form is Form.LABELS:
            return (asked if self._can_drop_tool else Action.BLOCK), None
        passages = [span for ruling in rulings if ruling.action is Action.REDACT for span in ruling.spans]
        for spans in [passages, passages + list(evidence.regions)][: 1 + bool(evidence.regions)]:
            if asked is Action.BLOCK:
                break
            rest = Joined(redact(joined, spans, _BLANKS))
            rulings = self._rulings(rest, self._scanner.scan(segment, rest.strings, self._policy))
            asked = sternest(ruling.action for ruling in rulings)
            if asked in (Action.FORWARD, Action.LOG):
                return Action.REDACT, redact(joined, spans)
        if asked is Action.BLOCK and not (segment.past and segment.kind is Kind.USER):
            return Action.BLOCK, None
        return Action.REDACT, withhold(joined.strings)

    def _rulings(self, joined: Joined, evidence: Evidence) -> list[_Ruling]:
        rulings = []
        for hit in evidence.hits:
            action = self._policy.rule_for(hit.kind, self._segment.tool).action
            if self._is_exempt(hit, joined.text[slice(*hit.span)]):
                rulings.append(_Ruling(hit, Action.FORWARD, [hit.span], exempt=True))
            elif hit.kind is not Kind.DATA and (delimited := clipped(hit.span, evidence.regions)):
                # The document is at fault and not its reader. If the reader is too, the rescan will show it.
                rulings.append(_Ruling(hit, Action.REDACT if action is Action.BLOCK else action, delimited))
            else:
                rulings.append(_Ruling(hit, action, [hit.span]))
        return rulings

    def _is_exempt(self, hit: Hit, passage: str) -> bool:
        rest = beyond_exemption(hit.kind, passage, self._policy.exemptions)
        if rest is None:
            return False
        alone = replace(self._segment, kind=hit.kind, form=Form.FIELDS)
        return not rest or not self._scanner.scan(alone, [rest], self._policy).hits

    def _flag(self, joined: Joined, ruling: _Ruling, action: Action) -> Flag:
        hit, finding = ruling.hit, ruling.hit.finding
        passage = joined.text[slice(*hit.span)]
        located = [place for span in ruling.spans for place in joined.locate(span)]
        index, _ = max(located, key=lambda place: place[1][1] - place[1][0], default=(0, None))
        return Flag(
            path=json_path(self._segment.pieces[index].path),
            kind=hit.kind,
            tool=self._segment.tool,
            action=action,
            score=finding.score,
            threshold=hit.threshold,
            layers=finding.layers,
            unmasked=finding.unmasked,
            position=finding.position,
            spans=tuple(span for string, span in located if string == index),
            hash=passage_hash(hit.kind, passage)[:HASH_LENGTH],
            exempt=ruling.exempt,
            passage=passage,
        )
