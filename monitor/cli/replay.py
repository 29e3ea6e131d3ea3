import io
import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from monitor.errors import MonitorError

_CALIBRATION, _READING, _OUTPUT = (
    Group.create_ordered(name) for name in ("Calibration", "Reading", "Output")
)
_Calibration, _Reading, _Output = (
    Parameter(group=group, negative="") for group in (_CALIBRATION, _READING, _OUTPUT)
)


def replay(
    file: Path,
    /,
    *,
    labels: Annotated[Path | None, _Reading] = None,
    config: Annotated[Path | None, _Calibration] = None,
    coverage: Annotated[float | None, _Calibration] = None,
    score: Annotated[str | None, _Calibration] = None,
    method: Annotated[str | None, _Calibration] = None,
    window: Annotated[int | None, _Calibration] = None,
    segment_by: Annotated[list[str] | None, _Calibration] = None,
    identity: Annotated[list[str] | None, _Calibration] = None,
    column: Annotated[list[str] | None, _Reading] = None,
    label_column: Annotated[list[str] | None, _Reading] = None,
    classes: Annotated[str | None, _Reading] = None,
    model: Annotated[str | None, _Reading] = None,
    label_delay: Annotated[str | None, _Reading] = None,
    time_format: Annotated[str | None, _Reading] = None,
    decimal: Annotated[Literal[".", ","] | None, _Reading] = None,
    decisions: Annotated[Path | None, _Output] = None,
    report: Annotated[Path | None, _Output] = None,
    json: Annotated[bool, _Output, Parameter(show_default=False)] = False,
) -> None:
    """Run past predictions through the monitor, and tell what it would have shown.

    Parameters
    ----------
    file
        A row for each prediction: CSV, JSON Lines or Parquet, gzipped or not, in any order.
    labels
        A file of labels, if the predictions file has none.
    config
        The settings file. The other options win over it, for every model.
    coverage
        The target. Default: 0.9.
    score
        absolute (the default for numbers), signed, normalised, cqr; lac (the default for classes), aps,
        raps, multilabel; or ready.
    method
        adaptive (the default), split, rolling, decayed, aci, dtaci or pid.
    window
        Scores kept for calibration. Default: 1000.
    segment_by
        A column whose values get thresholds and alerts of their own. May be repeated.
    identity
        A column, such as a horizon, that tells predictions with one id apart. May be repeated.
    column
        FIELD=NAME: your column for a field, such as prediction=y_hat. May be repeated.
    label_column
        The same for the labels file, where its names differ.
    classes
        The classes of a list in the probabilities column, with commas. A single
        number is that of the second.
    model
        The model of predictions that name none.
    label_delay
        How long after its prediction a label with no time arrives, such as 2h. Default: at once.
    time_format
        A strptime pattern, a unit such as milliseconds, or spreadsheet. Default: epoch time or RFC 3339.
    decimal
        The decimal mark of a CSV file, where its numbers leave that in doubt.
    decisions
        Write each prediction's threshold, interval or set, and outcome to this CSV file.
    report
        Write charts and alerts to this HTML file.
    json
        Print one JSON object in place of the table.
    """
    import msgspec

    from monitor.config.load import from_plain, given, load_settings, to_plain, with_options
    from monitor.config.replay import ReplaySettings
    from monitor.logs import set_up_logs
    from monitor.replay.progress import progress_bar

    # There is one file of labels, whichever sources the daemon would take them from.
    overrides = given(coverage=coverage, score=score, method=method, window=window, label_source="default")
    settings = load_settings(config, overrides | given(segment_by=segment_by, identity=identity))
    reading = to_plain(settings.replay) | given(
        classes=classes and [name.strip() for name in classes.split(",")],
        model=model,
        label_delay=_duration(label_delay),
        time_format=time_format,
        decimal=decimal,
        columns=settings.replay.columns | _pairs(column),
        label_columns=settings.replay.label_columns | _pairs(label_column),
    )
    settings = with_options(settings, replay=from_plain(reading, ReplaySettings))
    set_up_logs("warning")

    with progress_bar() as progress:
        from monitor.replay import run

        summary = run.replay(run.Files(file, labels, decisions, report), settings, progress)
    if json:
        sys.stdout.buffer.write(msgspec.json.encode(summary) + b"\n")
        return

    from monitor.replay.table import print_summary

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    print_summary(summary, file.name)


def _duration(text: str | None) -> str | None:
    """A bare number is seconds, as in the settings."""
    return f"{text}s" if text and text[-1].isdigit() else text


def _pairs(options: list[str] | None) -> dict[str, str]:
    pairs = {}
    for option in options or ():
        field, _, name = option.partition("=")
        if not (field and name):
            raise MonitorError(f"{option!r} is not FIELD=NAME, such as prediction=y_hat")
        pairs[field] = name
    return pairs
