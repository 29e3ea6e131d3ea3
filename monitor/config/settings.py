"""The settings file as a whole."""

import zoneinfo
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from monitor.config.alerts import AlertSettings
from monitor.config.calibration import CalibrationSettings
from monitor.config.failover import Failover
from monitor.config.inputs import Limits
from monitor.config.kafka import KafkaSettings
from monitor.config.replay import ReplaySettings
from monitor.config.types import DAY, Duration, Secret, Section, about, split_address


class ModelSettings(CalibrationSettings, frozen=True, kw_only=True):
    segment_by: Annotated[
        tuple[str, ...], about("Fields whose values split the model into streams of their own.")
    ] = ()
    identity: Annotated[
        tuple[str, ...], about("Fields, such as a horizon, that tell predictions with one id apart.")
    ] = ()
    label_source: Annotated[str, about("The label source whose labels score this model.")] = "default"
    deadline: Annotated[
        Duration, about("How long a prediction waits for its label, and a matched id is remembered.")
    ] = Duration(30 * DAY)
    default_label: Annotated[
        str | float | bool | None,
        about("The label of a prediction that has none at its deadline. All learning then waits for it."),
    ] = None
    retire_after: Annotated[
        Duration, about("A model or segment that no record reaches for this long is forgotten.")
    ] = Duration(90 * DAY)
    alerts: AlertSettings = AlertSettings()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.deadline <= 0:
            raise ValueError("`deadline` must be above zero")
        if self.default_label == "":
            raise ValueError("`default_label` is empty: name a class or a number, or leave the key out")


class EngineSettings(Section, frozen=True, kw_only=True):
    """The settings on which results depend. A checkpoint keeps a copy."""

    defaults: ModelSettings = ModelSettings()
    models: dict[str, ModelSettings] = msgspec.field(default_factory=dict)
    limits: Limits = Limits()

    def model(self, name: str) -> ModelSettings:
        return self.models.get(name, self.defaults)


class Settings(EngineSettings, frozen=True, kw_only=True):
    listen: Annotated[str, about("The HTTP address.")] = "127.0.0.1:9655"
    token: Annotated[
        Secret | None,
        about("The bearer token for writes and raw records. Unset: `CONFORMAL_MONITOR_TOKEN`, if present."),
    ] = None
    state: Annotated[Path, about("The state folder.")] = Path("conformal-state")
    log_level: Annotated[Literal["debug", "info", "warning", "error"], about("The least level logged.")] = (
        "info"
    )
    timezone: Annotated[str, about("The zone of times that name none.")] = "UTC"
    kafka: KafkaSettings | None = None
    failover: Failover | None = None
    replay: ReplaySettings = ReplaySettings()

    def __post_init__(self) -> None:
        split_address(self.listen)
        try:
            zoneinfo.ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f'timezone: {self.timezone!r} is not a zone such as "Europe/Paris"') from None
        if self.failover is not None:
            if self.kafka is None:
                raise ValueError("[failover] needs [kafka]")
            self.failover.check_against(set(self.models), {topic.name for topic in self.kafka.topics})
