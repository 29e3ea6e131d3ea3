"""From TOML to settings."""

import functools
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from monitor.config.explain import explain, explain_syntax
from monitor.config.settings import ModelSettings, Settings
from monitor.config.types import Duration
from monitor.errors import MonitorError

Shape = TypeVar("Shape")


def load_settings(path: Path | None, overrides: dict[str, Any] | None = None) -> Settings:
    """Read a settings file. `overrides` are model settings that win over it, for every model."""
    from_plain(overrides or {}, ModelSettings)  # alone, so that the file is not blamed for them
    if path is None:
        return parse_settings({}, overrides)
    try:
        text = path.read_text("utf-8-sig")
        return parse_settings(tomllib.loads(text), overrides, path.parent)
    except OSError as error:
        raise MonitorError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise MonitorError(f"{path} is not UTF-8 text, which TOML requires") from None
    except tomllib.TOMLDecodeError as error:
        raise MonitorError(f"{path}: {explain_syntax(str(error), text)}") from None
    except MonitorError as error:
        raise MonitorError(f"{path}: {error}") from None


def parse_settings(
    raw: dict[str, Any], overrides: dict[str, Any] | None = None, folder: Path = Path()
) -> Settings:
    """Check a parsed file. Each model inherits `[defaults]`, and relative paths start at `folder`."""
    defaults, models = _overlay(raw.get("defaults", {}), overrides or {}), raw.get("models", {})
    settings = from_plain({**raw, "defaults": defaults, "models": {}}, Settings, folder)
    if not isinstance(models, dict):
        raise MonitorError("models: write a [models.NAME] table for each model")
    checked = {
        name: from_plain(
            _overlay(_overlay(defaults, own), overrides or {}), ModelSettings, folder, f"models.{name}"
        )
        for name, own in models.items()
    }
    return with_options(settings, models=checked)


def with_options(settings: Settings, **options: object) -> Settings:
    """The command line's options win over the file, where they are given."""
    try:
        return msgspec.structs.replace(settings, **given(**options))
    except ValueError as error:  # the checks that span tables
        raise MonitorError(str(error)) from None


def given(**options: object) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def from_plain(raw: object, shape: type[Shape], folder: Path = Path(), table: str = "") -> Shape:
    try:
        return msgspec.convert(raw, shape, dec_hook=functools.partial(_decode, folder))
    except msgspec.ValidationError as error:
        raise MonitorError(explain(str(error), shape, table)) from None


def to_plain(section: msgspec.Struct) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(
        section, enc_hook=lambda value: float(value) if isinstance(value, Duration) else str(value)
    )
    return plain


def _overlay(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return under if over == {} else over
    return {**under, **{key: _overlay(under.get(key, {}), value) for key, value in over.items()}}


def _decode(folder: Path, kind: type, value: object) -> object:
    if kind is Duration:
        return Duration.parse(value)
    if kind is Path and isinstance(value, str):
        return folder / Path(value).expanduser()
    raise ValueError(f"expected a path, got {value!r}")
