"""A client of Konduit's protobuf, over HTTP and gRPC. Its arguments are the server's URL and gRPC address.

It sends a record of every type, and prints the Data JSON that the server makes of it. Its schema has Konduit's numbers.
"""

import math
import struct
import sys
import urllib.request
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# NAME:NUMBER:TYPE, with * for a repeated field and ? for one of the oneof. An enum is sent as an int32 is.
SCHEMA = {
    "Map": "items:1:Entry* meta:2:Entry*",
    "Entry": "key:1:string value:2:Scheme",
    "Scheme": "text:2:string? data:3:bytes? whole:4:int64? flag:5:bool? real:6:double? list:7:List? array:8:Array? "
    "image:9:Image? box:10:Box? inner:11:Map? point:14:Point? listType:12:int32 type:13:int32",
    "List": "texts:1:Texts? wholes:2:Wholes? flags:3:Flags? reals:4:Reals? images:5:Images? arrays:6:Arrays? "
    "boxes:7:Boxes? points:8:Points?",
    "Texts": "of:1:string*",
    "Wholes": "of:1:int64*",
    "Flags": "of:1:bool*",
    "Reals": "of:1:double*",
    "Images": "of:1:Image*",
    "Arrays": "of:1:Array*",
    "Boxes": "of:1:Box*",
    "Points": "of:1:Point*",
    "Image": "type:1:string data:2:bytes*",
    "Array": "shape:1:int64* type:2:int32 data:3:bytes*",
    "Box": "x0:1:double x1:2:double y0:3:double y1:4:double cx:5:double cy:6:double h:7:double w:8:double "
    "label:9:string probability:10:double type:11:int32",
    "Point": "label:1:string probability:2:double coords:3:double*",
}


def map_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="data.proto", syntax="proto3")
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        if "?" in fields:
            message.oneof_decl.add(name="choice")
        for spelled in fields.split():
            key, number, kind = spelled.rstrip("*?").split(":")
            field = message.field.add(name=key, number=int(number), label=3 if spelled.endswith("*") else 1)
            if kind in SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, "." + kind
            else:
                field.type = getattr(field, "TYPE_" + kind.upper())
            if spelled.endswith("?"):
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Map"))


def entries(**values: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": value} for key, value in values.items()]


def listed(field: str, of_type: int, *items: Any) -> dict[str, Any]:
    return {"type": 9, "listType": of_type, "list": {field: {"of": items}}}


def post(body: bytes, sends: str, accepts: str) -> bytes:
    request = urllib.request.Request(sys.argv[1] + "/predict", body, {"Content-Type": sends, "Accept": accepts})
    with urllib.request.urlopen(request, timeout=60) as response:
        assert response.headers["Content-Type"] == accepts
        return bytes(response.read())


def main() -> None:
    data_map = map_class()
    image = {"type": "PNG", "data": [sys.stdin.buffer.read()]}
    array = {"type": 5, "shape": [1, 2], "data": [struct.pack("<2i", 1, -2)]}
    point = {"coords": [1, 2], "label": "eye", "probability": 0.5}
    sent = data_map(
        items=entries(
            text={"type": 1, "text": "é"},
            data={"type": 2, "data": b"\x00\xff"},
            whole={"type": 5, "whole": -3},
            flag={"type": 6, "flag": False},
            real={"type": 4, "real": 2},
            array={"type": 0, "array": array},
            image={"type": 3, "image": image},
            box={"type": 7, "box": {"type": 1, "x0": 1, "x1": 2, "y0": 3, "y1": 4, "probability": math.nan}},
            inner={"type": 8, "inner": {"items": entries(point={"type": 10, "point": point})}},
            texts=listed("texts", 1, "a", ""),
            wholes=listed("wholes", 5, 1, -1),
            flags=listed("flags", 6, True, False),
            reals=listed("reals", 4, 0.5),
            images=listed("images", 3, image),
            arrays=listed("arrays", 0, array),
            boxes=listed("boxes", 7, {"cx": 1, "cy": 2, "h": 3, "w": 4, "label": "cat"}),
            points=listed("points", 10, point),
        ),
        meta=entries(note={"type": 1, "text": "n"}),
    ).SerializeToString()

    binary = "application/octet-stream"
    as_json = post(sent, binary, "application/json")
    with grpc.insecure_channel(sys.argv[2], options=[("grpc.enable_http_proxy", 0)]) as channel:
        predict = channel.unary_unary("/ai.konduit.serving.Inference/predict")
        for reply in predict(sent, timeout=60), post(sent, binary, binary), post(as_json, "application/json", binary):
            assert data_map.FromString(reply).SerializeToString() == sent, data_map.FromString(reply)
        try:
            predict(b"\xff", timeout=60)
        except grpc.RpcError as refusal:
            assert refusal.code() == grpc.StatusCode.INVALID_ARGUMENT, refusal
            sys.stdout.buffer.write(as_json)


main()
