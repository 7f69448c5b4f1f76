"""Runs graphs on the CPU, with PackedMultiHeadAttention spelled out as its schema defines it.

Reads a list of jobs, each with a Form, a Model and Inputs. Prints, for each job, all its outputs in one list.
"""

import json
import sys

import numpy as np
import onnx
import onnx.inliner
import onnx.parser
import onnxruntime

# As the operator's unfused kernel does, it scatters the tokens by their offsets, and masks the keys past each length.
ATTENTION = """
<domain: "test", opset_import: ["": 20]>
AttendHEADS (q, k, v, offsets, bounds, added, scale) => (y) {
    zero = Constant<value_ints=[0]>()  one = Constant<value_ints=[1]>()  last = Constant<value_ints=[-1]>()
    far = Constant<value_ints=[1000000]>()  heads = Constant<value_ints=[HEADS, -1]>()
    zero0 = Squeeze(zero)  one0 = Squeeze(one)
    never = Constant<value_float=-1e9>()  nothing = Constant<value_float=0.0>()
    rectangle = Shape(offsets)  count = Shape<end=1>(q)  width = Shape<start=1>(q)
    flat32 = Reshape(offsets, last)  flat = Cast<to=7>(flat32)  real = Slice(flat, zero, count)
    at = Unsqueeze(real, one)
    places = Shape(flat)  room = Concat<axis=0>(places, width)  blank = ConstantOfShape(room)
    split = Concat<axis=0>(rectangle, heads)
    q1 = Cast<to=1>(q)  q2 = ScatterND(blank, at, q1)  q3 = Reshape(q2, split)  q4 = Transpose<perm=[0,2,1,3]>(q3)
    k1 = Cast<to=1>(k)  k2 = ScatterND(blank, at, k1)  k3 = Reshape(k2, split)  k4 = Transpose<perm=[0,2,3,1]>(k3)
    v1 = Cast<to=1>(v)  v2 = ScatterND(blank, at, v1)  v3 = Reshape(v2, split)  v4 = Transpose<perm=[0,2,1,3]>(v3)
    b = Cast<to=7>(bounds)  ends = Slice(b, one, far)  starts = Slice(b, zero, last)  lengths = Sub(ends, starts)
    axes = Constant<value_ints=[1, 2, 3]>()  limits = Unsqueeze(lengths, axes)
    tokens = Gather(rectangle, one0)  columns = Range(zero0, tokens, one0)  seen = Less(columns, limits)
    bias = Where(seen, nothing, never)
    s1 = MatMul(q4, k4)  s2 = Mul(s1, scale)  s3 = Add(s2, bias)  s4 = Add(s3, added)  s5 = Softmax(s4)
    m1 = MatMul(s5, v4)  m2 = Transpose<perm=[0,2,1,3]>(m1)  m3 = Reshape(m2, room)  m4 = Gather(m3, real)
    y = CastLike(m4, q)
}
"""


onnxruntime.set_default_logger_severity(3)

TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(float)": np.float32, "tensor(bool)": bool}


def run(path, batches):
    model = onnx.load(path)
    nodes = [node for node in model.graph.node if node.op_type == "PackedMultiHeadAttention"]
    if nodes:
        for heads in {node.attribute[0].i for node in nodes}:
            model.functions.append(onnx.parser.parse_function(ATTENTION.replace("HEADS", str(heads))))
        model.opset_import.add(domain="test", version=1)
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(0), "no_bias"))
    for node in nodes:
        node.op_type, node.domain = f"Attend{node.attribute[0].i}", "test"
        if len(node.input) == 6:
            node.input.append("no_bias")
        node.input.append(node.name + "_scale")
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(node.attribute[1].f), node.input[-1]))
        del node.input[3], node.attribute[:]
    session = onnxruntime.InferenceSession(onnx.inliner.inline_local_functions(model).SerializeToString())
    numbers = []
    for batch in batches:
        inputs = {i.name: np.array(batch[i.name], TYPES[i.type]) for i in session.get_inputs()}
        for offsets in (value for name, value in inputs.items() if name.endswith("token_offsets")):
            assert sorted(offsets.flat) == list(range(offsets.size)), "the offsets must name each place once"
        for output in session.run(None, inputs):
            numbers += output.ravel().tolist()
    return numbers


jobs = json.load(sys.stdin)
for job in jobs:
    nodes = onnx.load(job["Model"]).graph.node
    assert not {node.op_type for node in nodes} & {"NonZero", "Mod"}, "a GPU would wait for the host"
    assert job["Form"] != "padded" or not any(node.domain for node in nodes), "TensorRT would not take the graph whole"
json.dump([run(job["Model"], job["Inputs"]) for job in jobs], sys.stdout)
