"""Calls a server with NVIDIA's tritonclient, in each of its forms.

Arguments: the HTTP address, the gRPC address, and the groups of checks to run. It prints each check that passed.
"""

import asyncio
import json
import queue
import sys
import time
import urllib.request

import numpy as np
import tritonclient.grpc as grpc
import tritonclient.grpc.aio as grpc_aio
import tritonclient.http as http
import tritonclient.http.aio as http_aio
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ADDRESS = {http: sys.argv[1], grpc: sys.argv[2]}
X = np.array([[1, 3, 2], [6, 5, 4]], np.float32)


def given(api, name, array, **how):
    tensor = api.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return [tensor.set_data_from_numpy(array, **how)]


def texts(*rows):
    return np.array([[row.encode() if isinstance(row, str) else row] for row in rows], object)


def as_json(api):
    return {"as_json": True} if api is grpc else {}


def same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def refused(api, call, statuses, says=""):
    try:
        call()
    except InferenceServerException as error:
        assert error.status() == (statuses[0] if api is http else "StatusCode." + statuses[1]), error
        assert says in error.message(), error
    else:
        raise AssertionError("it was not refused")


def streamed(client, send):
    replies = queue.Queue()
    client.start_stream(lambda result, error: replies.put(error or result))
    send()
    client.stop_stream()
    return list(replies.queue)


# What Triton and tutti must do alike, for the models echo and double.


def common_description(api, client):
    assert client.is_server_live() and client.is_server_ready()
    assert {"binary_tensor_data", "statistics"} <= set(client.get_server_metadata(**as_json(api))["extensions"])
    assert client.is_model_ready("echo") and client.is_model_ready("echo", "1")
    assert not client.is_model_ready("echo", "2") and not client.is_model_ready("nope")
    for version in "", "1":
        metadata = client.get_model_metadata("echo", version, **as_json(api))
        (text,) = metadata["inputs"]
        assert (metadata["name"], metadata["versions"]) == ("echo", ["1"])
        assert (text["name"], text["datatype"], [int(size) for size in text["shape"]]) == ("text", "BYTES", [-1, 1])
        config = client.get_model_config("echo", version, **as_json(api))
        config = config.get("config", config)
        (text,) = config["input"]
        assert (config["max_batch_size"], text["data_type"]) == (64, "TYPE_STRING")
        assert text["dims"] == ([1] if api is http else ["1"])
    index = client.get_model_repository_index(**as_json(api))
    assert {"name": "echo", "version": "1", "state": "READY"} in (index if api is http else index["models"])
    refused(api, lambda: client.get_model_metadata("nope"), ("404", "NOT_FOUND"), "Request for unknown model")


def common_inference(api, client):
    rows = texts("a", "", "café 🙂", b"\xff\x00\xfe")
    same(client.infer("echo", given(api, "text", rows)).as_numpy("echo"), rows)
    outputs = [api.InferRequestedOutput("sum")]
    result = client.infer("double", given(api, "x", X), "1", outputs, request_id="r", priority=1, timeout=60_000_000)
    same(result.as_numpy("sum"), X.sum(axis=1, keepdims=True))
    assert result.as_numpy("y") is None
    response = result.get_response(**as_json(api))
    assert (response["id"], response["model_name"], response["model_version"]) == ("r", "double", "1")
    if api is http:
        outputs = [http.InferRequestedOutput("y", binary_data=False), http.InferRequestedOutput("sum")]
        result = client.infer("double", given(http, "x", X, binary_data=False), outputs=outputs)
        assert result.get_output("y")["data"] == [2, 6, 4, 12, 10, 8]
        same(result.as_numpy("sum"), X.sum(axis=1, keepdims=True))


def common_raw_body(api, _):
    if api is http:
        url, length = f"http://{ADDRESS[http]}/v2/models/double/infer", "Inference-Header-Content-Length"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(url, X[0].tobytes(), {length: "0"})) as reply:
            result = http.InferenceServerClient.parse_response_body(
                reply.read(), header_length=int(reply.headers[length])
            )
        same(result.as_numpy("y"), 2 * X[:1])


def common_classification(api, client):
    result = client.infer("double", given(api, "x", X), outputs=[api.InferRequestedOutput("y", class_count=2)])
    ranked = [[b":".join(text.split(b":")[:2]) for text in row] for row in result.as_numpy("y")]
    assert ranked == [[b"6.000000:1", b"4.000000:2"], [b"12.000000:0", b"10.000000:1"]], ranked


def common_compression(api, client):
    rows = texts("abc" * 10_000)
    for algorithm in "gzip", "deflate":
        how = {"compression_algorithm": algorithm}
        if api is http:
            how = {"request_compression_algorithm": algorithm, "response_compression_algorithm": algorithm}
        same(client.infer("echo", given(api, "text", rows), **how).as_numpy("echo"), rows)


def common_refusals(api, client):
    invalid = "400", "INVALID_ARGUMENT"
    refused(api, lambda: client.infer("nope", given(api, "x", X)), ("404", "NOT_FOUND"), "Request for unknown model")
    refused(api, lambda: client.infer("double", given(api, "x", X[0])), invalid, "shape")
    refused(api, lambda: client.infer("double", given(api, "x", X.astype(np.float64))), invalid, "FP64")
    refused(api, lambda: client.infer("double", given(api, "z", X)), invalid, "z")


def common_statistics(api, client):
    def counts():
        (model,) = client.get_inference_statistics("echo", **as_json(api))["model_stats"]
        times = model["inference_stats"]
        return np.array([model["inference_count"], times["success"]["count"], times["queue"]["count"]], int)

    def settled():
        """Triton counts a request only after it has answered it."""
        earlier, now = None, counts()
        while not np.array_equal(earlier, now):
            time.sleep(0.25)
            earlier, now = now, counts()
        return now

    client.infer("echo", given(api, "text", texts("a")))
    before = settled()
    client.infer("echo", given(api, "text", texts("a", "b", "c")))
    same(settled() - before, np.array([3, 1, 1]))
    assert {"echo", "double"} <= {m["name"] for m in client.get_inference_statistics(**as_json(api))["model_stats"]}


def common_async(api, client):
    rows = [texts(str(i)) for i in range(20)]
    if api is http:
        results = [call.get_result() for call in [client.async_infer("echo", given(api, "text", r)) for r in rows]]
    else:
        places = [queue.Queue() for _ in rows]
        for row, place in zip(rows, places, strict=True):
            client.async_infer("echo", given(api, "text", row), lambda result, error, to=place: to.put(error or result))
        results = [place.get(timeout=60) for place in places]
    same(np.array([result.as_numpy("echo") for result in results]), np.array(rows))


def common_stream(api, client):
    def send():
        for i in range(100):
            inputs = given(api, "text", texts(str(i)))
            model = "nope" if i == 50 else "echo"
            client.async_stream_infer(model, inputs, request_id=str(i), enable_empty_final_response=i % 2 == 0)

    if api is grpc:
        replies = streamed(client, send)
        assert len(replies) == 100 and "Request for unknown model" in replies[50].message()
        for i, reply in enumerate(replies):
            if i != 50:
                response = reply.get_response()
                assert response.id == str(i) and response.parameters["triton_final_response"].bool_param
                same(reply.as_numpy("echo"), texts(str(i)))


def common_aio(api, _):
    async def requests():
        for i in range(5):
            yield {"model_name": "double", "inputs": given(api, "x", X + i)}

    async def main():
        async with (http_aio if api is http else grpc_aio).InferenceServerClient(ADDRESS[api]) as client:
            assert await client.is_model_ready("double")
            results = await asyncio.gather(*[client.infer(**request) async for request in requests()])
            if api is grpc:
                results += [error or result async for result, error in client.stream_infer(requests())]
            assert len(results) == (5 if api is http else 10)
            for i, result in enumerate(results):
                same(result.as_numpy("y"), 2 * (X + i % 5))

    asyncio.run(main())


# What only an ensemble does.


def ensemble_padding(api, client):
    result = client.infer("tokens", given(api, "text", texts("hello", "hello world, and a good many more words")))
    same(result.as_numpy("ids"), np.array([[101, 7592, 102, 0, 0], [101, 7592, 2088, 1010, 102]]))
    same(result.as_numpy("mask"), np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]]))
    response = result.get_response(**as_json(api))
    lengths, notes = response["outputs"][0]["parameters"]["lengths"], response["parameters"]["notes"]
    if api is grpc:
        lengths, notes = lengths["string_param"], notes["string_param"]
    assert json.loads(lengths) == [3, 5]
    assert [(note["row"], note["note"]) for note in json.loads(notes)] == [(1, "truncated")]


def ensemble_empty_and_absent(api, client):
    result = client.infer("sparse", given(api, "x", np.zeros((2, 0), np.float32)))
    assert result.as_numpy("same").shape == (2, 0) and result.as_numpy("count") is None
    assert client.infer("sparse", given(api, "x", X)).as_numpy("count").tolist() == [[3], [3]]


def ensemble_not_offered(api, client):
    for call in (
        lambda: client.load_model("echo"),
        lambda: client.unload_model("echo"),
        lambda: client.register_system_shared_memory("r", "/r", 8),
        client.unregister_system_shared_memory,
        client.get_system_shared_memory_status,
        client.get_cuda_shared_memory_status,
        client.get_trace_settings,
        lambda: client.update_log_settings({"log_info": True}),
    ):
        refused(api, call, ("501", "UNIMPLEMENTED"), "tutti")
    shared = api.InferInput("x", [1, 2], "FP32").set_shared_memory("r", 8)
    refused(api, lambda: client.infer("double", [shared]), ("400", "INVALID_ARGUMENT"), "shared memory")


# What only a model on Triton does, asked directly or through tutti.


def remote_labels_and_parameters(api, client):
    outputs = [api.InferRequestedOutput("y", class_count=1), api.InferRequestedOutput("parameters")]
    result = client.infer("double", given(api, "x", X[:1]), outputs=outputs, parameters={"colour": "red"})
    assert result.as_numpy("y")[0, 0].count(b":") == 2
    assert json.loads(result.as_numpy("parameters")[0, 0])["colour"] == "red"


def remote_sequences(api, client):
    def steps(call):
        for x in range(1, 21):
            for sequence in 7, "seven":
                inputs = given(api, "x", np.array([[x]], np.int32))
                yield call("total", inputs, sequence_id=sequence, sequence_start=x == 1, sequence_end=x == 20)

    results = (
        list(steps(client.infer)) if api is http else streamed(client, lambda: list(steps(client.async_stream_infer)))
    )
    assert [result.as_numpy("total").item() for result in results] == np.cumsum(range(1, 21)).repeat(2).tolist()


def remote_large_tensor(api, client):
    image = np.random.default_rng(0).random((1, 3, 640, 640), np.float32)
    same(client.infer("image", given(api, "image", image)).as_numpy("same"), image)


# What a decoupled model does, wherever it runs.


def counting(n):
    return given(grpc, "n", np.array([n], np.int32))


def is_final(result):
    return result.get_response().parameters["triton_final_response"].bool_param


def decoupled_stream(api, client):
    def send():
        for n in range(6):
            client.async_stream_infer("count", counting(n), request_id=str(n), enable_empty_final_response=True)

    if api is grpc:
        replies = streamed(client, send)
        for n in range(6):
            *pieces, last = [reply for reply in replies if reply.get_response().id == str(n)]
            assert [piece.as_numpy("i").item() for piece in pieces] == list(range(n))
            assert is_final(last) and last.as_numpy("i") is None and not any(map(is_final, pieces))


def decoupled_aio(api, _):
    async def requests():
        yield {"model_name": "split", "inputs": given(grpc, "text", texts("one two three"))}

    async def main():
        async with grpc_aio.InferenceServerClient(ADDRESS[grpc]) as client:
            return [(got.as_numpy("word").item(), is_final(got)) async for got, _ in client.stream_infer(requests())]

    if api is grpc:
        assert asyncio.run(main()) == [(b"one", False), (b"two", False), (b"three", True)]


def decoupled_unary(api, client):
    inputs = given(api, "n", np.array([1], np.int32))
    refused(api, lambda: client.infer("count", inputs), ("501", "UNIMPLEMENTED"), "decoupled")


# What an ensemble with a generate step does.


def generated_pieces(api, client):
    prompt, limit = "Translate to German: The house is big, and the garden is small.", {"max_new_tokens": 20}
    inputs = given(api, "text", texts(prompt))
    whole = client.infer("t5", inputs, parameters=limit).as_numpy("text").item().decode()
    if api is grpc:
        replies = streamed(client, lambda: client.async_stream_infer("t5", inputs, parameters=limit))
        assert [is_final(reply) for reply in replies] == [False] * (len(replies) - 1) + [True]
        pieces = [reply.as_numpy("text").item().decode() for reply in replies]
    else:
        url, body = f"http://{ADDRESS[http]}/v2/models/t5/generate_stream", json.dumps({"text": prompt, **limit})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body.encode()) as reply:
            events = [json.loads(line.removeprefix(b"data: ")) for line in reply if line.strip()]
        assert events[-1]["reason"]
        pieces = [event["text"] for event in events]
    assert "Haus" in whole and "".join(pieces) == whole and len(pieces) > 1, (whole, pieces)


# What a repository under explicit control does.


def control_load_and_unload(api, client):
    def await_states(**want):
        """Triton unloads a model only after it has answered, and is not ready until the last has gone."""
        for _ in range(1200):
            index = client.get_model_repository_index(**as_json(api))
            entries = index if api is http else index["models"]
            got = {entry["name"]: entry.get("reason") or entry["state"] for entry in entries if entry["name"] in want}
            if got == want and client.is_server_ready():
                return
            time.sleep(0.05)
        raise AssertionError(got)

    square = given(api, "x", np.ones((2, 2), np.int32))
    dependents = api is grpc
    client.unload_model("mixed", unload_dependents=dependents)
    await_states(mixed="unloaded", scale="unloaded" if dependents else "READY", chain="READY")
    assert not client.is_model_ready("mixed")
    assert client.is_server_ready()
    refused(api, lambda: client.infer("mixed", square), ("404", "NOT_FOUND"), "Request for unknown model")
    client.load_model("mixed")
    await_states(mixed="READY", scale="READY")
    same(client.infer("mixed", square).as_numpy("y"), np.full((2, 2), 3, np.int32))


for name, check in list(globals().items()):
    if name.split("_")[0] in sys.argv[3:]:
        for protocol, address in ADDRESS.items():
            with protocol.InferenceServerClient(address, **({"concurrency": 4} if protocol is http else {})) as caller:
                check(protocol, caller)
        print(name)
