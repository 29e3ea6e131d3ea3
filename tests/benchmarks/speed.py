"""Every interface beside its peer, in one run, with default settings: `make bench`."""

import argparse
import sys

from tests.benchmarks import calibrator_speed, failover_speed, http_speed, kafka_speed, replay_speed
from tests.benchmarks.table import HEADER, PROFILE_HEADER, Profile
from tests.support.kafka import Broker


def _on_broker(rows):
    def run(scale):
        with Broker() as broker:
            yield from rows(broker, scale)

    return run


PARTS = {
    "kafka": _on_broker(kafka_speed.rows),
    "failover": _on_broker(failover_speed.rows),
    "calibrator": calibrator_speed.rows,
    "replay": replay_speed.rows,
    "start": lambda scale: http_speed.start_up_rows(),
}


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options.add_argument("--scale", type=float, default=1.0, help="shrink or grow every input")
    arguments = options.parse_args()
    print(HEADER)
    missed, profiles = 0, []
    for part in arguments.only:
        for row in PARTS[part](arguments.scale):
            if isinstance(row, Profile):
                profiles.append(row)
            else:
                print(row, flush=True)
                missed += not row.met
    if profiles:
        print("", PROFILE_HEADER, *profiles, sep="\n")
    sys.exit(f"{missed} targets missed" if missed else 0)


if __name__ == "__main__":
    main()
