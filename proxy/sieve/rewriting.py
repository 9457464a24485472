"""Put decisions back into the parsed request."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import getitem
from typing import Any

from proxy.dialects.segments import Segment, steps

# Providers refuse these in a request that offers no tool.
NEED_TOOLS = {"tools": ("tool_choice", "parallel_tool_calls"), "functions": ("function_call",)}


def replace_strings(request: dict[str, Any], segment: Segment, strings: Sequence[str]) -> None:
    for piece, string in zip(segment.pieces, strings, strict=True):
        if string != piece.text:
            *container, key = steps(piece.path)
            _at(request, container)[key] = piece.encode(string) if piece.encode else string


def chosen_tools(request: dict[str, Any]) -> set[str]:
    """The tools that the request picks by name, and so makes no sense without."""
    names = set()
    choices = [request.get("tool_choice"), request.get("function_call")]
    while choices:
        choice = choices.pop()
        if isinstance(choice, list):
            choices += choice
        elif isinstance(choice, dict):
            choices += choice.values()
            if isinstance(name := choice.get("name"), str):
                names.add(name)
    return names


def drop_tools(request: dict[str, Any], segments: Iterable[Segment]) -> None:
    paths = {tuple(steps(segment.definition)) for segment in segments if segment.definition}
    # Last first, so that the indices of the others hold.
    for *container, index in sorted(paths, reverse=True):
        del _at(request, container)[index]
    for tools, dependants in NEED_TOOLS.items():
        if paths and request.get(tools) == []:
            for key in (tools, *dependants):
                request.pop(key, None)


def _at(request: Any, keys: Iterable[str | int]) -> Any:
    return reduce(getitem, keys, request)
