from pathlib import Path


def reshard(*, config: Path, state: Path | None = None) -> None:
    """Move each model's state to the shard that the settings give it. Stop the monitors first.

    Parameters
    ----------
    config
        The settings file, with the new shards.
    state
        A state folder to work in. To split a monitor that ran without failover, give its folder.
    """
    from monitor.cluster import reshard as job
    from monitor.config.load import load_settings, with_options

    done = 0
    for sentence in job.reshard(with_options(load_settings(config), state=state)):
        print(sentence)
        done += 1
    print("Start the monitors." if done else "Every model is in its shard already.")
