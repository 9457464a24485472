"""Takes out of a request the tools that its conversation may not use."""

from collections.abc import Iterator

from detector.findings import Kind
from proxy.dialects.body import objects_in
from proxy.guards.findings import Findings
from proxy.guards.tools import HOSTED_CALLS, Json, Name, Permissions, name_of
from proxy.policy import Action, Tools
from proxy.sieve import Verdict
from proxy.sieve.rewriting import NEED_TOOLS

_UNTRUSTED_KINDS = (Kind.USER, Kind.DATA, Kind.TOOL_DEFINITION)
_ITEMS_WITH_TOOLS = ("tool_search_output", "additional_tools", "configuration_update", "tool_addition")
_LISTS = {**NEED_TOOLS, "mcp_servers": ()}
_WEB_SEARCH = Name("web_search")


def permissions_for(verdict: Verdict, rules: Tools) -> Permissions:
    """From the request alone. What it does not show, or does not name, may be anything."""
    found = any(flag.kind in _UNTRUSTED_KINDS and not flag.exempt for flag in verdict.findings)
    unnamed = bool(rules.untrusted) and None in verdict.tool_results
    permissions = Permissions(rules, tainted=found or unnamed or verdict.stored_history)
    for tool in filter(None, verdict.tool_results):
        permissions.note_result(Name(tool))
    for item in _items(verdict.request):
        # A hosted tool's result may be left out of the history, and a result does not name its tool's group.
        if str(item.get("type")) in HOSTED_CALLS or name_of(item).group:
            permissions.note_result(name_of(item))
    return permissions


class Offers:
    def __init__(self, permissions: Permissions, findings: Findings) -> None:
        self._permissions = permissions
        self._findings = findings

    def narrow(self, request: Json) -> None:
        if request.get("web_search_options") is not None:  # Chat completions search without showing a call.
            if self._permits(_WEB_SEARCH):
                self._permissions.note_result(_WEB_SEARCH)
            else:
                del request["web_search_options"]
        for key in ("tool_choice", "function_call"):
            self._narrow_choice(request.get(key))
        for item in _items(request):
            if item.get("type") in _ITEMS_WITH_TOOLS:
                self._narrow_list(item, "tools")
                if isinstance(added := item.get("tool"), dict) and isinstance(added.get("definition"), dict):
                    self._keeps(added["definition"], None, Action.BLOCK)
        for key, dependants in _LISTS.items():
            if self._narrow_list(request, key):
                for setting in (key, *dependants):
                    request.pop(setting, None)

    def _narrow_list(self, holder: Json, key: str, group: str | None = None) -> bool:
        """True if that left it empty."""
        if not (isinstance(tools := holder.get(key), list) and tools):
            return False
        holder[key] = [tool for tool in tools if not isinstance(tool, dict) or self._keeps(tool, group)]
        return not holder[key]

    def _keeps(self, tool: Json, group: str | None, otherwise: Action = Action.REDACT) -> bool:
        name = Name(name_of(tool).own, group)
        if tool.get("type") == "namespace":
            return not self._narrow_list(tool, "tools", name.own)
        if permitted := self._permits(name, otherwise):
            self._permissions.offer(name, tool)
        return permitted

    def _narrow_choice(self, choice: object) -> None:
        """A request that insists on a withheld tool makes no sense without it."""
        if not isinstance(choice, dict) or choice.get("type") in ("auto", "any", "none"):
            return
        holder = body if isinstance(body := choice.get("allowed_tools"), dict) else choice
        listed = holder.get("tools")
        chosen = [tool for tool in listed if isinstance(tool, dict)] if isinstance(listed, list) else [choice]
        kept = [tool for tool in chosen if not self._permissions.against_offer(name_of(tool))]
        if chosen and not kept:
            self._permits(name_of(chosen[0]), Action.BLOCK)
        elif len(kept) < len(chosen):
            holder["tools"] = kept

    def _permits(self, name: Name, otherwise: Action = Action.REDACT) -> bool:
        if reason := self._permissions.against_offer(name):
            self._findings.add(reason, otherwise, tool=str(name))
        return reason is None


def _items(request: Json) -> Iterator[Json]:
    """The input items of Responses, and the content blocks of Messages."""
    lists = [request.get("input"), *(message.get("content") for message in objects_in(request.get("messages")))]
    return (item for items in lists for item in objects_in(items))
