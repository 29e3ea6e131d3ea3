"""The peer: a durable join on Quix Streams, with no statistics. Prints its CPU-seconds and its matches."""

import json
import sys
import time

from quixstreams import Application


def main(broker, state, predictions, labels, messages, exactly_once):
    app = Application(
        broker,
        consumer_group=f"quix-{time.time_ns()}",
        auto_offset_reset="earliest",
        state_dir=state,
        use_changelog_topics=exactly_once,
        processing_guarantee="exactly-once" if exactly_once else "at-least-once",
        loglevel="ERROR",
    )
    matched = 0

    def join(event, state):
        nonlocal matched
        if "label" not in event:
            state.set("prediction", event)
        elif state.get("prediction") is not None:
            state.delete("prediction")
            matched += 1

    made, answered = (app.dataframe(app.topic(name)) for name in (predictions, labels))
    made.concat(answered).update(join, stateful=True)
    started = time.process_time()
    app.run(count=messages, collect=False)
    print(json.dumps({"seconds": time.process_time() - started, "matched": matched}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
