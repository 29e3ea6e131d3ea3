"""The model's side: adapters, conformal predictors and the serving client.

scikit-learn, river, kafka-python and numba are imported only by the parts that use them, when they are used.
"""

from monitor.config.kafka import Sasl, Tls
from monitor.config.types import Secret
from monitor.models.adapters import RiverAdapter, SklearnAdapter
from monitor.models.client import Client
from monitor.models.cross import CVPlus, JackknifePlus
from monitor.models.outbox import Counts
from monitor.models.outputs import Output, write_calibration_file
from monitor.models.over_http import Http
from monitor.models.over_kafka import Kafka
from monitor.models.ridge import FullConformalRidge
from monitor.models.serving import Served

__all__ = [
    "CVPlus",
    "Client",
    "Counts",
    "FullConformalRidge",
    "Http",
    "JackknifePlus",
    "Kafka",
    "Output",
    "RiverAdapter",
    "Sasl",
    "Secret",
    "Served",
    "SklearnAdapter",
    "Tls",
    "write_calibration_file",
]
