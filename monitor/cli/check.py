from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from monitor.errors import MonitorError


def check(
    *,
    config: Path,
    records: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 2000,
    search: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 1_000_000,
) -> None:
    """Try the settings on the real topics, and say what to change. Stores and commits nothing.

    Parameters
    ----------
    config
        The settings file.
    records
        How many of each topic's latest records to sample.
    search
        How many older predictions to look through for the sampled labels' ids.
    """
    from monitor.config.load import load_settings

    settings = load_settings(config)

    from monitor.check.report import check_settings

    if problems := check_settings(settings, records, search, lambda line: print(line, flush=True)):
        raise MonitorError(f"the check found {problems} problem{'s' * (problems > 1)}")
