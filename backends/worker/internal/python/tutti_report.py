"""A model's own log lines and metrics."""

from __future__ import annotations

import enum
import sys
from typing import Any, Iterable

from tutti_link import LOG, METRIC, link, pack
from tutti_request import calls
from tutti_tensor import TritonModelException


class Logger:
    class LogLevel(enum.IntEnum):
        INFO = 0
        WARNING = 1
        ERROR = 2
        VERBOSE = 3

    INFO, WARNING, ERROR, VERBOSE = LogLevel

    @staticmethod
    def log(message: str, level: LogLevel = LogLevel.INFO) -> None:
        if link.forked:
            print(message, file=sys.stderr)
        else:
            link.send([pack(LOG, meta={"message": str(message), "code": int(Logger.LogLevel(level))})])

    @staticmethod
    def log_info(message: str) -> None:
        Logger.log(message, Logger.INFO)

    @staticmethod
    def log_warn(message: str) -> None:
        Logger.log(message, Logger.WARNING)

    @staticmethod
    def log_error(message: str) -> None:
        Logger.log(message, Logger.ERROR)

    @staticmethod
    def log_verbose(message: str) -> None:
        Logger.log(message, Logger.VERBOSE)


class MetricKind(enum.Enum):
    COUNTER = "counter"
    GAUGE = "gauge"
    HISTOGRAM = "histogram"


class MetricFamily:
    COUNTER, GAUGE, HISTOGRAM = MetricKind

    def __init__(self, name: str, description: str, kind: MetricKind) -> None:
        self._family = {"name": str(name), "description": str(description), "kind": MetricKind(kind).value}

    def Metric(self, labels: dict[str, str] | None = None, buckets: Iterable[float] | None = None) -> Metric:
        if (self._family["kind"] == "histogram") != (buckets is not None):
            raise TritonModelException("a histogram needs buckets, and no other metric takes them")
        series = {
            "labels": {str(key): str(value) for key, value in (labels or {}).items()},
            "buckets": [float(bound) for bound in buckets or ()],
        }
        return Metric({**self._family, **series})


class Metric:
    def __init__(self, series: dict[str, Any]) -> None:
        self._series = series
        calls.ask(METRIC, {"metric": series, "action": "create"})

    def _tell(self, action: str, value: float, *kinds: str) -> None:
        if self._series["kind"] not in kinds:
            raise TritonModelException(f"a {self._series['kind']} has no {action}")
        link.send([pack(METRIC, meta={"metric": self._series, "action": action, "value": float(value)})])

    def increment(self, value: float) -> None:
        if value < 0 and self._series["kind"] == "counter":
            raise TritonModelException("a counter cannot go down")
        self._tell("increment", value, "counter", "gauge")

    def set(self, value: float) -> None:
        self._tell("set", value, "gauge")

    def observe(self, value: float) -> None:
        self._tell("observe", value, "histogram")

    def value(self) -> float:
        if self._series["kind"] == "histogram":
            raise TritonModelException("a histogram has no value")
        return calls.ask(METRIC, {"metric": self._series, "action": "read"})
