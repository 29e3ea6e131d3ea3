"""Writes the dashboards' JSON: `make dashboards`. A test holds the committed files to this."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.source.fleet import fleet
from deploy.grafana.source.model import model

FOLDER = Path(__file__).parents[1] / "dashboards"


def dashboards():
    """Each file's text, by its path."""
    files = {}
    for builder in (fleet(), model()):
        dashboard = builder.build()
        for number, panel in enumerate(dashboard.panels, start=1):
            panel.id_val = number
        for control in (*dashboard.links, *(dashboard.annotations.list_val or ())):
            control.placement = None  # the SDK's default tucks them away in a menu
        files[FOLDER / f"{dashboard.uid}.json"] = (
            JSONEncoder(indent=2, sort_keys=True).encode(dashboard) + "\n"
        )
    return files


if __name__ == "__main__":
    for path, text in dashboards().items():
        path.write_text(text, "utf-8")
