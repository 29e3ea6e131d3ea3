import os

from tests.support.shared import ROOT

pytest_plugins = ["tests.support.golden", "tests.support.kafka"]

# Daemons that tests start must import this checkout, wherever they run.
os.environ["PYTHONPATH"] = str(ROOT)
