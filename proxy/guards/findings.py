"""What the guards found in one request and its reply."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Any

from proxy.policy import Action, sternest

MOST_LISTED = 100
# The model chooses the name of an undeclared tool, and could spell out anything with it.
_PLAIN_NAME = re.compile(r"[\w.:-]{1,128}", re.ASCII)

# The guard, its entry in the OWASP Top 10 for LLM applications, and its MITRE ATLAS technique.
_TOOLS = ("tools", "LLM03:2026", "AML.T0053")
_LEAKS = ("leaks", "LLM08:2026", "AML.T0056")
_FORMATS = ("formats", "LLM10:2026", None)


class Reason(Enum):
    TOOL_DENIED = (*_TOOLS, "a tool that the policy denies")
    TOOL_PRIVILEGED = (*_TOOLS, "a privileged tool in a conversation that holds untrusted text")
    TOOL_UNDECLARED = (*_TOOLS, "a tool that was not offered")
    LINK_IN_TEXT = ("links", "LLM02:2026", "AML.T0077", "a link to a host that is not allowed")
    LINK_IN_CALL = ("links", "LLM02:2026", "AML.T0086", "a tool call that names a host that is not allowed")
    PROMPT_REPEATED = (*_LEAKS, "a copy of confidential instructions")
    CANARY_REPEATED = (*_LEAKS, "a part of confidential instructions")
    INVALID_ARGUMENTS = (*_FORMATS, "a tool call that does not fit its schema")
    INVALID_OUTPUT = (*_FORMATS, "output that does not fit the requested format")
    SCHEMA_UNUSABLE = (*_FORMATS, "a schema that cannot be checked")
    PATTERN_UNCHECKED = (*_FORMATS, "a pattern that cannot be checked")

    def __init__(self, guard: str, owasp: str, atlas: str | None, wording: str) -> None:
        self.guard, self.owasp, self.atlas, self.wording = guard, owasp, atlas, wording


@dataclass(frozen=True, slots=True)
class Finding:
    reason: Reason
    action: Action
    tool: str | None
    domain: str | None

    def fields(self, stage: str) -> dict[str, Any]:
        return {
            "stage": stage,
            "guard": self.reason.guard,
            "reason": self.reason.name.lower(),
            "action": self.action,
            "tool": self.tool,
            "domain": self.domain,
            "owasp": self.reason.owasp,
            "atlas": self.reason.atlas,
        }


class Findings:
    """Each is listed once, since a stream repeats its text in its closing events."""

    def __init__(self) -> None:
        self.listed: list[Finding] = []
        self.action = Action.FORWARD
        self.stopped_for: Reason | None = None

    def add(self, reason: Reason, action: Action, *, tool: str | None = None, domain: str | None = None) -> None:
        finding = Finding(reason, action, tool if tool and _PLAIN_NAME.fullmatch(tool) else None, domain)
        action = sternest((self.action, action))
        # The finding that decides the action is listed however many came before it.
        if action is not self.action or (len(self.listed) < MOST_LISTED and finding not in self.listed):
            self.listed.append(finding)
        self.action = action
        if finding.action is Action.BLOCK and self.stopped_for is None:
            self.stopped_for = reason
