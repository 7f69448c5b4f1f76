"""The part of triton_python_backend_utils that Triton writes in C++. Models import it for their type hints."""

from __future__ import annotations

from tutti_models import is_model_ready as is_model_ready
from tutti_models import load_model as load_model
from tutti_models import unload_model as unload_model
from tutti_report import Logger as Logger
from tutti_report import Metric as Metric
from tutti_report import MetricFamily as MetricFamily
from tutti_report import MetricKind as MetricKind
from tutti_request import InferenceRequest as InferenceRequest
from tutti_request import InferenceTrace as InferenceTrace
from tutti_request import MemoryType as MemoryType
from tutti_request import PreferredMemory as PreferredMemory
from tutti_request import ResponseIterator as ResponseIterator
from tutti_response import InferenceResponse as InferenceResponse
from tutti_response import InferenceResponseSender as InferenceResponseSender
from tutti_response import TritonError as TritonError
from tutti_tensor import Tensor as Tensor
from tutti_tensor import TritonModelException as TritonModelException

COUNTER, GAUGE, HISTOGRAM = MetricKind
TRITONSERVER_MEMORY_GPU, TRITONSERVER_MEMORY_CPU = MemoryType
