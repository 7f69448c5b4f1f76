"""Exports tiny transformers to ONNX in the ways that PyTorch can, for the tests of the pass that finds their layers.

Run it from any folder, with torch, transformers 5, onnx and onnxscript installed.
"""

import shutil
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers

FOLDER = Path(__file__).resolve().parents[2] / "backends" / "internal" / "passes" / "testdata" / "exports"
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
TEXT = {"vocab_size": 32, "max_position_embeddings": 40}
DISTILBERT = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24}

# The family, its settings, its attention, and the opset of the TorchScript exporter, or None for that of Dynamo.
EXPORTS: list[tuple[str, dict[str, Any], str, int | None]] = [
    ("bert", SIZES | TEXT, "eager", 14),
    ("bert", SIZES | TEXT, "sdpa", None),
    ("roberta", SIZES | TEXT, "sdpa", 17),
    ("distilbert", DISTILBERT | TEXT, "eager", None),
    ("mpnet", SIZES | TEXT, "eager", 17),
    ("vit", SIZES | {"image_size": 4, "patch_size": 2}, "sdpa", None),
]


class States(torch.nn.Module):  # type: ignore[misc]
    """A model that takes its inputs in order, and returns its last states alone."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True))).last_hidden_state


def export(family: str, settings: dict[str, Any], attention: str, opset: int | None) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **settings)
    model = transformers.AutoModel.from_config(config, attn_implementation=attention).eval()
    for key, parameter in model.named_parameters():
        scales_a_norm = "norm" in key.lower() and key.endswith("weight")
        parameter.data.normal_(1 if scales_a_norm else 0, 0.2)

    inputs = {"input_ids": torch.randint(3, 32, (3, 7)), "attention_mask": torch.ones(3, 7, dtype=torch.int64)}
    inputs["attention_mask"][1, 4:] = 0
    axes = {0: "batch", 1: "tokens"}
    if family == "vit":
        inputs = {"pixel_values": torch.rand(3, 3, 4, 4)}
        axes = {0: "batch"}

    path = FOLDER / f"{family}-{attention}-{opset or 'dynamo'}.onnx"
    torch.onnx.export(
        States(model, list(inputs)).eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["last_hidden_state"],
        dynamo=opset is None,
        opset_version=opset,
        dynamic_axes=dict.fromkeys([*inputs, "last_hidden_state"], axes) if opset else None,
        dynamic_shapes=None if opset else [(axes,) * len(inputs)],
    )
    drop_notes(path)


def drop_notes(path: Path) -> None:
    """Dynamo notes the source of each node, with its file's path."""
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]:
        del part.metadata_props[:]
    onnx.save(model, path)


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    for arguments in EXPORTS:
        export(*arguments)
