"""Read, split, scan, decide, rewrite."""

from typing import Any

from detector import Detector, Kind
from proxy.dialects import Dialect
from proxy.dialects.body import read_body, write_body
from proxy.dialects.segments import ROOT, Form, Piece, Segment, json_path
from proxy.policy import Action, Policy, sternest
from proxy.sieve.decision import Decider, Decision
from proxy.sieve.rewriting import chosen_tools, drop_tools, replace_strings
from proxy.sieve.scanner import Scanner
from proxy.sieve.verdict import Judgement, SegmentScore, Unscanned, Verdict


class Sieve:
    """Blocking and thread-safe. It always answers as if enforcing: monitor mode is the caller's to apply."""

    def __init__(self, detector: Detector, cache_size: int = 100_000) -> None:
        """`cache_size` bounds the number of segments and findings remembered."""
        self.detector = detector
        self._scanner = Scanner(detector, cache_size)

    def inspect(self, raw: bytes, dialect: Dialect, policy: Policy) -> Verdict:
        """Raises `Refusal` for a body that is malformed or past a limit."""
        request = read_body(raw, policy.limits.nesting)
        split = dialect.split(request, policy.limits.segments)
        scores: list[SegmentScore] = []
        decided: list[tuple[Segment, Decision]] = []
        chosen, size = chosen_tools(request), 0
        for segment in split.segments:
            strings = [piece.text for piece in segment.pieces]
            size += sum(map(len, strings))
            evidence = self._scanner.scan(segment, strings, policy)
            scores += [SegmentScore(*score, segment.tool) for score in evidence.scores]
            if evidence.regions:
                split.tool_results.add(None)
            if evidence.hits:
                decider = Decider(self._scanner, policy, segment, tool_is_chosen=segment.tool in chosen)
                decided.append((segment, decider.decide(evidence)))
        action = _enforce(request, decided)
        return Verdict(
            action=action,
            body=write_body(request) if action is Action.REDACT else raw,
            request=request,
            model=model if isinstance(model := request.get("model"), str) else None,
            segments=tuple(scores),
            findings=tuple(flag for _, decision in decided for flag in decision.flags),
            scanned_size=size,
            unscanned=tuple(Unscanned(json_path(path), size) for path, size in split.unscanned),
            tool_results=frozenset(split.tool_results),
            stored_history=split.stored_history,
        )

    def judge(self, text: str, kind: Kind, policy: Policy, tool: str | None = None) -> Judgement:
        """One text, as if it were the content of a request's last message."""
        segment = Segment(kind, Form.PARTS, [Piece(ROOT, text)], tool)
        evidence = self._scanner.scan(segment, [text], policy)
        decision = Decider(self._scanner, policy, segment).decide(evidence)
        score = max(score for _, score, _ in evidence.scores)
        return Judgement(decision.action, score, decision.flags, decision.strings[0] if decision.strings else text)


def _enforce(request: dict[str, Any], decided: list[tuple[Segment, Decision]]) -> Action:
    """Edits the request, unless it is to be blocked."""
    action = sternest(decision.action for _, decision in decided)
    if action is Action.REDACT:
        for segment, decision in decided:
            if decision.strings:
                replace_strings(request, segment, decision.strings)
        drop_tools(request, (segment for segment, each in decided if each.action is action and each.strings is None))
    return action
