"""The complaints of tomllib and msgspec about settings, in the file's own terms."""

import difflib
import re
from collections.abc import Iterator

from msgspec import inspect

from monitor.text import escaped

_SECRET = re.compile(r"(token|password|secret|://).*", re.IGNORECASE)
_LONGEST_LINE = 200
_WORDS = {
    "Invalid enum value": "there is no choice",
    "Object missing required field": "missing key",
    "Expected": "expected",
    "`array`": "a list in [brackets]",
    "`object`": "a table",
    "`str`": "text in quotes",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
}


def explain_syntax(complaint: str, text: str) -> str:
    """With the line at fault. A secret that was pasted there stays out, since this may reach the log."""
    place = re.search(r"\(at line (\d+), column", complaint)
    line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
    shown = _SECRET.sub(r"\1...", line.strip())[:_LONGEST_LINE]
    return f"{complaint}: {escaped(shown)}"


def explain(complaint: str, shape: type, root: str) -> str:
    """`root` is the dotted name of the table that `shape` describes; empty for the whole file."""
    cause, _, place = complaint.partition(" - at `$")
    path = (root + place.rstrip("`")).lstrip(".")
    fields = dict(walk(inspect.type_info(shape)))
    within = re.sub(r"\[.*?\]", "", place.rstrip("`")).lstrip(".")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        where = f" in [{path}]" if path else ""
        return f"unknown key `{unknown[1]}`{where}{_suggestion(unknown[1], root, within, list(fields))}"
    cause = _reworded(cause)
    kinds = list(alternatives(fields[within].type)) if within in fields else []
    for kind in kinds:
        if isinstance(kind, inspect.LiteralType):
            cause += f"; choose from {', '.join(map(str, kind.values))}"
        elif isinstance(kind, inspect.StructType) and kind.cls.__name__ == "Secret":
            cause = 'a secret is not written here, but named: { env = "NAME" } or { file = "PATH" }'
    if cause == _reworded("Expected `array`, got `object`"):
        cause += f"; each entry starts with [[{path}]]"
    return f"{path}: {cause}" if path else cause


def walk(kind: inspect.Type, prefix: str = "") -> Iterator[tuple[str, inspect.Field]]:
    """Every setting under a table, by its dotted name."""
    for each in alternatives(kind):
        if isinstance(each, inspect.StructType):
            for field in each.fields:
                yield prefix + field.encode_name, field
                yield from walk(field.type, f"{prefix}{field.encode_name}.")


def alternatives(kind: inspect.Type) -> Iterator[inspect.Type]:
    """The types that a value, or each item of a list, may have."""
    if isinstance(kind, inspect.Metadata):
        yield from alternatives(kind.type)
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from alternatives(member)
    elif isinstance(kind, inspect.VarTupleType):
        yield from alternatives(kind.item_type)
    else:
        yield kind


def _reworded(cause: str) -> str:
    if not cause.startswith(tuple(_WORDS)):  # one of our own messages
        return cause
    cause = cause.replace(" | null", "").replace(" | ", "` or `")  # TOML has no null
    for theirs, ours in _WORDS.items():
        cause = cause.replace(theirs, ours)
    return cause


def _suggestion(key: str, root: str, table: str, known: list[str]) -> str:
    places = [name.rpartition(".") for name in known]
    siblings = [name for home, _, name in places if home == table]
    homes = [home for home, _, name in places if name == key]
    # A key that is right elsewhere is more likely a slip here, if it is as near as `model` is to `models`.
    if near := difflib.get_close_matches(key.lower(), siblings, n=1, cutoff=0.9 if homes else 0.6):
        return f"; did you mean `{near[0]}`?"
    if not homes:
        return ""
    home = ".".join(filter(None, (root, homes[0])))
    return f"; it belongs in [{home}]" if home else "; it belongs at the top, before the first [table]"
