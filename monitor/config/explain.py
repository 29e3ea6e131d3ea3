"""msgspec's complaints about settings, in the file's own terms."""

import difflib
import re
from collections.abc import Iterator

from msgspec import inspect


def explain(complaint: str, shape: type, root: str) -> str:
    """`root` is the dotted name of the table that `shape` describes; empty for the whole file."""
    cause, _, place = complaint.partition(" - at `$")
    path = (root + place.rstrip("`")).lstrip(".")
    fields = dict(walk(inspect.type_info(shape)))
    within = re.sub(r"\[.*?\]", "", place.rstrip("`")).lstrip(".")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        where = f" in [{path}]" if path else ""
        return f"unknown key `{unknown[1]}`{where}{_suggestion(unknown[1], within, list(fields))}"
    kinds = list(alternatives(fields[within].type)) if within in fields else []
    for kind in kinds:
        if isinstance(kind, inspect.LiteralType):
            cause += f"; choose from {', '.join(map(str, kind.values))}"
        elif isinstance(kind, inspect.StructType) and kind.cls.__name__ == "Secret":
            cause = 'a secret is not written here, but named: { env = "NAME" } or { file = "PATH" }'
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


def _suggestion(key: str, table: str, known: list[str]) -> str:
    places = [name.rpartition(".") for name in known]
    if homes := [home for home, _, name in places if name == key and home]:
        return f"; it belongs in [{homes[0]}]"
    near = difflib.get_close_matches(key.lower(), [name for home, _, name in places if home == table], n=1)
    return f"; did you mean `{near[0]}`?" if near else ""
