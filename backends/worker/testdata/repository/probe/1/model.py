import asyncio
import json
from pathlib import Path

import above
import beside
import numpy as np
import triton_python_backend_utils as pb

from . import beside as relative


def raises(function, *args, **keywords):
    try:
        function(*args, **keywords)
    except Exception as error:
        return type(error).__name__


def show(response):
    if response.has_error():
        return "error", len(response.output_tensors())
    return sorted((t.name(), t.shape(), t.as_numpy().dtype, t.as_numpy().tolist()) for t in response.output_tensors())


def ask(model, outputs, keywords=None, **inputs):
    tensors = [pb.Tensor(name, value) for name, value in inputs.items()]
    return pb.InferenceRequest(model_name=model, requested_output_names=outputs, inputs=tensors, **(keywords or {}))


ROWS = np.array([[1, 2], [3, 4]], np.float32)


def count(n, mode):
    return ask("count", ["i"], n=np.array([n], np.int32), mode=np.array([mode], object))


class TritonPythonModel:
    def initialize(self, args):
        self.args = args
        self.early = raises(ask("double", ["y"], x=ROWS).exec)

    async def execute(self, requests):
        responses = []
        for request in requests:
            result = getattr(self, pb.get_input_tensor_by_name(request, "case").as_numpy()[0].decode())(request)
            if asyncio.iscoroutine(result):
                result = await result
            if not isinstance(result, pb.InferenceResponse):
                result = pb.InferenceResponse([pb.Tensor("result", np.array([repr(result)], object))])
            responses.append(result)
        return responses

    def arguments(self, _):
        args = {**self.args, "model_repository": Path(self.args["model_repository"]).name}
        config = json.loads(args.pop("model_config"))
        return (
            sorted(args.items()),
            [sorted(pb.get_input_config_by_name(config, "extra").items()), pb.get_input_config_by_name(config, "no")],
            sorted(pb.get_output_config_by_name(config, "unused").items()),
            [config["parameters"], config["max_batch_size"], pb.using_decoupled_model_transaction_policy(config)],
        )

    def imports(self, _):
        return __name__, beside.WHERE, above.WHERE, relative.WHERE, Path(pb.get_model_dir()).parts[-2:]

    def request(self, request):
        extra = pb.get_input_tensor_by_name(request, "extra")
        return (
            [request.request_id(), request.correlation_id(), request.flags(), request.is_cancelled()],
            sorted(json.loads(request.parameters()).items()),
            [type(request.requested_output_names()), sorted(request.requested_output_names())],
            sorted(tensor.name() for tensor in request.inputs()),
            extra and [extra.as_numpy(), extra.as_numpy().flags.writeable, extra.shape(), extra.is_cpu()],
            request.trace().get_context(),
        )

    def types(self, _):
        names = sorted(pb.TRITON_STRING_TO_NUMPY)
        kinds = [pb.triton_string_to_numpy(name) for name in names]
        numbers = [pb.numpy_to_triton_type(np.dtype(kind).type) for kind in [*kinds, np.bytes_]]
        made = [pb.Tensor("t", np.zeros(1, kind)).as_numpy() for kind in [*kinds, "S2"]]
        return names, kinds, numbers, made, [pb.triton_to_numpy_type(number) for number in range(15)]

    def constants(self, _):
        codes = [name for name in dir(pb.TritonError) if name.isupper()]
        error = pb.TritonError("why")
        pb.PreferredMemory(pb.TRITONSERVER_MEMORY_GPU, 0)
        return (
            [(code, int(getattr(pb.TritonError, code))) for code in codes],
            [(name, int(getattr(pb, name))) for name in sorted(dir(pb)) if name.startswith("TRITONSERVER_")],
            [error.message(), error.code() == pb.TritonError.INTERNAL],
            [int(level) for level in (pb.Logger.INFO, pb.Logger.WARNING, pb.Logger.ERROR, pb.Logger.VERBOSE)],
        )

    def serialized(self, _):
        mixed = np.array([[b"a\0", "é"], [1.5, None]], object)
        raw = pb.serialize_byte_tensor(mixed)
        others = [pb.serialize_byte_tensor(a) for a in (np.array([b"a\0", b"bc"]), np.zeros(0, object), np.ones(1))]
        return raw, pb.deserialize_bytes_tensor(raw), others

    def dlpack(self, _):
        tensor = pb.Tensor("t", ROWS)
        text = pb.Tensor("t", np.array([b"a"], object))
        return repr(np.from_dlpack(tensor)), tensor.is_cpu(), raises(text.to_dlpack)

    def misuse(self, request):
        sender = request.get_response_sender()
        return (
            raises(pb.Tensor, "", ROWS),
            raises(pb.Tensor, "t", [1]),
            raises(pb.Tensor, "t", np.zeros(1, complex)),
            raises(pb.InferenceResponse, [None]),
            raises(pb.InferenceRequest, model_name="double"),
            raises(sender.send),
            raises(sender.send, flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL),
            self.early,
        )

    def refuse(self, _):
        return pb.InferenceResponse(error=pb.TritonError("not like that", pb.TritonError.INVALID_ARG))

    def unavailable(self, _):
        return pb.InferenceResponse(error=pb.TritonError("not now", pb.TritonError.UNAVAILABLE))

    def throw(self, _):
        raise pb.TritonModelException("it broke")

    def call(self, _):
        cpu = pb.PreferredMemory(pb.TRITONSERVER_MEMORY_CPU)
        return [
            show(ask("double", ["y"], x=ROWS).exec()),
            show(ask("double", [], x=ROWS.T).exec()),
            show(ask("double", ["y"], {"model_version": 1, "preferred_memory": cpu}, x=ROWS[:1, :0]).exec()),
            show(ask("double", ["seen"], {"request_id": "r", "parameters": {"k": 1}}, x=ROWS).exec()),
            [pb.is_model_ready("double"), pb.is_model_ready("double", "1")],
        ]

    def call_badly(self, _):
        calls = [
            ask("nobody", ["y"], x=ROWS),
            ask("double", ["z"], x=ROWS),
            ask("double", ["y"], w=ROWS),
            ask("double", ["y"]),
            ask("double", ["y"], x=ROWS[0]),
            ask("double", ["y"], x=ROWS.astype(np.float64)),
            ask("double", ["y"], x=-ROWS),
            count(1, "flag"),
        ]
        return [show(call.exec()) for call in calls]

    async def call_async(self, _):
        responses = await asyncio.gather(*(ask("double", ["y"], x=ROWS * i).async_exec() for i in range(5)))
        return [show(r) for r in responses], [show(r) for r in await count(2, "flag").async_exec(decoupled=True)]

    def call_decoupled(self, _):
        calls = [count(2, "flag"), count(2, "last"), count(2, "thread"), count(0, "flag"), ask("double", [], x=ROWS)]
        responses = count(2, "flag").exec(decoupled=True)
        return [[show(r) for r in call.exec(decoupled=True)] for call in calls], [len(list(responses)) for _ in "ab"]

    def call_sequence(self, _):
        # The sum stays 0 up to the last request, since Triton 2.51 never updates the state of a Python model.
        steps = [(0, 7, 1), (0, 8, 1), (0, 7, 0), (20, 8, 2), (3, 7, 2), (4, 7, 0)]
        calls = [ask("sums", [], {"correlation_id": s, "flags": f}, x=np.array([[x]], np.int32)) for x, s, f in steps]
        return [show(call.exec()) for call in calls]
