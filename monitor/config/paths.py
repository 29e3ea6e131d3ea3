"""The syntax of a path into a record, such as `payload.after.id ?? $key|json.id`."""

import re
from typing import NamedTuple

ROOTS = ("$value", "$key", "$headers", "$timestamp", "$topic", "$index")
CONVERSIONS = ("json", "csv", "base64", "registry", "integer")

_ROOT = re.compile(r"\$\w*")
_STEP = re.compile(
    r"""\.(?P<name>[^.\[\]|?]*[^.\[\]|?\s])
      | \[(?P<quote>["'])(?P<quoted>.*?)(?P=quote)\]
      | \[(?P<position>-?\d+)\]
      | (?P<each>\[\*\])
      | \s*\|\s*(?P<conversion>\w+)""",
    re.VERBOSE,
)
_OR = re.compile(r"\s*\?\?\s*")
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


class Conversion(NamedTuple):
    name: str


Step = str | int | Conversion


class Route(NamedTuple):
    """One alternative of a path."""

    root: str  # one of ROOTS, or "" to start at the entry's `base`
    steps: tuple[Step, ...]
    row_steps: tuple[Step, ...] | None  # those after `[*]`, if there is one


def parse_path(path: str) -> tuple[Route, ...]:
    """The alternatives, in order; none for "". Raises ValueError."""
    routes = []
    rest = path.strip()
    while rest:
        route, rest = _route(path, rest)
        routes.append(route)
        if rest:
            between = _OR.match(rest)
            if not between or between.end() == len(rest):
                raise ValueError(f"the path {path!r} cannot be read from {rest!r} on")
            rest = rest[between.end() :]
    return tuple(routes)


def parse_template(template: str) -> tuple[list[str], list[str]]:
    """The paths in braces, and the text before, between and after them. Raises ValueError."""
    parts = _PLACEHOLDER.split(template)
    if len(parts) == 1 or any("{" in text or "}" in text for text in parts[::2]):
        raise ValueError(
            f'the template {template!r} needs paths in matching braces, as in "{{id}}-{{$index}}"'
        )
    return parts[1::2], parts[::2]


def _route(path: str, text: str) -> tuple[Route, str]:
    root = ""
    if named := _ROOT.match(text):
        root, text = named[0], text[named.end() :]
        if root not in ROOTS:
            raise ValueError(f"the path {path!r} starts at {root}, which is none of {', '.join(ROOTS)}")
    elif not text.startswith(("[", "|")):
        text = f".{text}"
    legs: list[list[Step]] = [[]]
    while step := _STEP.match(text):
        text = text[step.end() :]
        if step["each"]:
            legs.append([])
        else:
            legs[-1].append(_step(path, step))
    if len(legs) > 2:
        raise ValueError(f"the path {path!r} has `[*]` twice: a message holds one list of rows")
    if root == "$index" and legs != [[]]:
        raise ValueError(f"the path {path!r} goes on after $index, which is a number")
    if root == "$headers" and legs[0] and isinstance(legs[0][0], str):
        legs[0][0] = legs[0][0].lower()
    return Route(root, tuple(legs[0]), tuple(legs[1]) if len(legs) == 2 else None), text


def _step(path: str, match: re.Match[str]) -> Step:
    if match["position"]:
        return int(match["position"])
    if not match["conversion"]:
        return match["name"] or match["quoted"]
    if match["conversion"] not in CONVERSIONS:
        raise ValueError(
            f"the path {path!r} has |{match['conversion']}, which is none of {', '.join(CONVERSIONS)}"
        )
    return Conversion(match["conversion"])
