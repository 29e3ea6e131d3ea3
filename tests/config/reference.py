"""Writes the tables of docs/settings.md from the settings classes: `make docs`."""

import json
from pathlib import Path

import msgspec
from msgspec import inspect

from monitor.config.explain import alternatives
from monitor.config.settings import Settings
from monitor.config.types import Duration, Secret
from tests.support.shared import ROOT

PAGE = ROOT / "docs" / "settings.md"
MARK = "<!-- `make docs` writes the rest from the code. -->\n"


def page():
    return PAGE.read_text().partition(MARK)[0] + MARK + "".join(_table(inspect.type_info(Settings), ""))


def _table(section, name, listed=False):
    heading = f"`[[{name}]]`" if listed else f"`[{name}]`" if name else "Top level"
    yield f"\n## {heading}\n\n| Key | Default | Meaning |\n|---|---|---|\n"
    below = []
    for field in section.fields:
        kinds = list(alternatives(field.type))
        tables = [kind for kind in kinds if isinstance(kind, inspect.StructType) and kind.cls is not Secret]
        description = getattr(field.type, "extra_json_schema", None) or {}
        if tables and len([kind for kind in kinds if not isinstance(kind, inspect.NoneType)]) == 1:
            is_list = isinstance(getattr(field.type, "type", field.type), inspect.VarTupleType)
            below.append((tables[0], f"{name}.{field.encode_name}".lstrip("."), is_list))
        elif field.name != "models" or name:
            meaning = description["description"] + _choices(kinds, description["description"])
            yield f"| `{field.encode_name}` | {_default(field)} | {meaning.replace('|', '&#124;')} |\n"
    for each in below:
        yield from _table(*each)


def _choices(kinds, description):
    values = [value for kind in kinds if isinstance(kind, inspect.LiteralType) for value in kind.values]
    named = all(f"`{value}`" in description for value in values)
    return "" if named else f" One of {', '.join(f'`{value}`' for value in values)}."


def _default(field):
    if field.required:
        return "required"
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    if value is None:
        return "unset"
    return f"`{json.dumps(str(value) if isinstance(value, Duration | Path) else value)}`"


if __name__ == "__main__":
    PAGE.write_text(page())
