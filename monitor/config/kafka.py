"""The broker and its topics."""

from typing import Annotated, Literal

from monitor.config.inputs import Mapping
from monitor.config.types import Section, about


class Topic(Mapping, frozen=True, kw_only=True):
    """One kind of event on one topic. List a topic twice, with filters, if it carries both kinds."""

    name: Annotated[str, about("The topic.")]
    kind: Annotated[Literal["predictions", "labels"], about("What it carries.")]
    source: Annotated[str, about("For labels: the label source that they belong to.")] = "default"


class KafkaSettings(Section, frozen=True, kw_only=True):
    brokers: Annotated[tuple[str, ...], about("Bootstrap servers, as `host:port`.", min_length=1)]
    topics: Annotated[tuple[Topic, ...], about("What to read.", min_length=1)]
    group: Annotated[str, about("The consumer group that offsets are committed to.")] = "conformal-monitor"
