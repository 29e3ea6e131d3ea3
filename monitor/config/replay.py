"""How files are read."""

import codecs
from typing import Annotated, Literal

import msgspec

from monitor.config.types import Duration, Section, about


class ReplaySettings(Section, frozen=True, kw_only=True):
    columns: Annotated[
        dict[str, str], about('Your column for each field, such as `{ prediction = "y_hat" }`.')
    ] = msgspec.field(default_factory=dict)
    label_columns: Annotated[dict[str, str], about("The same for a labels file, where its names differ.")] = (
        msgspec.field(default_factory=dict)
    )
    probability_prefix: Annotated[
        str, about("What stands before the class in the name of a probability column.", min_length=1)
    ] = "p_"
    classes: Annotated[
        tuple[str, ...],
        about("The classes of a `probabilities` list, in order. A single number is that of the second."),
    ] = ()
    model: Annotated[str, about("The model of predictions that name none.", min_length=1)] = "default"
    label_delay: Annotated[
        Duration | None, about("How long after its prediction a label with no time arrives. Unset: at once.")
    ] = None
    time_format: Annotated[
        str | None,
        about('A `strptime` pattern, a unit such as "milliseconds", or "spreadsheet" for day numbers.'),
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, about("The decimal mark of a CSV file. Unset: what its numbers prove.")
    ] = None
    encoding: Annotated[str, about("The encoding of a text file.")] = "utf-8-sig"

    def __post_init__(self) -> None:
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise ValueError(f"`encoding` {self.encoding!r} is not a text encoding") from None
