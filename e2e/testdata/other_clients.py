"""Calls a server with OpenAI's and Amazon's clients.

Arguments: the server's URL, and that of a proxy that stands for SageMaker. It prints each check that passed.
"""

import json
import sys
import urllib.request

import boto3
import numpy as np
import openai

URL, PROXY = sys.argv[1:]
TEXTS = ["I was charged twice", "Où est mon colis ? 🙂"]


def predict(ensemble, **inputs):
    with urllib.request.urlopen(f"{URL}/predict/{ensemble}", json.dumps(inputs).encode()) as reply:
        return json.load(reply)


EXPECTED = np.array(predict("embed", text=TEXTS)["embedding"], np.float32)
client = openai.OpenAI(base_url=f"{URL}/v1", api_key="unused", max_retries=0)
runtime = boto3.client(
    "sagemaker-runtime", endpoint_url=PROXY, region_name="local", aws_access_key_id="a", aws_secret_access_key="b"
)


def refusal(kind, call, **arguments):
    try:
        call(**arguments)
    except kind as error:
        return str(error)
    raise AssertionError("it was not refused")


def invoke(body, kind):
    return runtime.invoke_endpoint(EndpointName="e", Body=body, ContentType=kind)


def check_embeddings():
    for how in {}, {"encoding_format": "float"}:  # the client asks for base64 by default
        reply = client.embeddings.create(model="embed", input=TEXTS, **how)
        np.testing.assert_allclose([item.embedding for item in reply.data], EXPECTED, atol=1e-5)
        assert reply.usage.prompt_tokens == sum(map(len, predict("embed", text=TEXTS)["ids"]))


def check_dimensions():
    short = client.embeddings.create(model="embed", input=TEXTS[0], dimensions=64).data[0].embedding
    np.testing.assert_allclose(short, EXPECTED[0, :64] / np.linalg.norm(EXPECTED[0, :64]), atol=1e-5)


def check_models():
    assert [model.id for model in client.models.list()] == ["embed", "pairs", "list"]
    assert client.models.retrieve("embed").id == "embed"


def check_openai_errors():
    assert "did you mean" in refusal(openai.NotFoundError, client.embeddings.create, model="embde", input="a")
    assert "token ids" in refusal(openai.BadRequestError, client.embeddings.create, model="embed", input=[[1, 2]])


def check_invocations():
    plain = json.load(invoke(json.dumps({"text": TEXTS}), "application/json")["Body"])
    np.testing.assert_allclose(plain["embedding"], EXPECTED, atol=1e-5)
    rows = json.load(invoke(json.dumps({"instances": TEXTS}), "application/json")["Body"])["predictions"]
    np.testing.assert_allclose([row["embedding"] for row in rows], EXPECTED, atol=1e-5)


def check_binary_invocations():
    kind = "application/vnd.sagemaker-triton.binary+json;json-header-size="
    data = b"".join(len(text.encode()).to_bytes(4, "little") + text.encode() for text in TEXTS)
    header = json.dumps(
        {
            "inputs": [
                {"name": "text", "datatype": "BYTES", "shape": [2, 1], "parameters": {"binary_data_size": len(data)}}
            ],
            "outputs": [{"name": "embedding", "parameters": {"binary_data": True}}],
        }
    ).encode()
    reply = invoke(header + data, f"{kind}{len(header)}")
    tail = reply["Body"].read()[int(reply["ContentType"].removeprefix(kind)) :]
    np.testing.assert_allclose(np.frombuffer(tail, "<f4").reshape(2, -1), EXPECTED, atol=1e-5)


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
        print(name)
