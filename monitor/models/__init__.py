"""The model's side: adapters, conformal predictors and the serving client.

scikit-learn, river, kafka-python and numba are imported only by the parts that use them, when they are used.
"""

from monitor.models.adapters import RiverAdapter, SklearnAdapter
from monitor.models.cross import CVPlus, JackknifePlus
from monitor.models.outputs import Output, write_calibration_file
from monitor.models.ridge import FullConformalRidge

__all__ = [
    "CVPlus",
    "FullConformalRidge",
    "JackknifePlus",
    "Output",
    "RiverAdapter",
    "SklearnAdapter",
    "write_calibration_file",
]
