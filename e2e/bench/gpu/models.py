"""Makes models of full size with random weights, and the ensembles that run them."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

import inputs
from bench import Bench, Keys

HEADS = {
    "embedding": transformers.AutoModel,
    "sequence": transformers.AutoModelForSequenceClassification,
    "token": transformers.AutoModelForTokenClassification,
    "qa": transformers.AutoModelForQuestionAnswering,
    "image": transformers.AutoModelForImageClassification,
    "generate": transformers.AutoModelForSeq2SeqLM,
}
ROBERTA = {"max_position_embeddings": 514, "type_vocab_size": 1}
MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
FLAN_SMALL = {
    "d_ff": 1024,
    "num_layers": 8,
    "num_decoder_layers": 8,
    "num_heads": 6,
    "feed_forward_proj": "gated-gelu",
    "decoder_start_token_id": 0,
}
# By name: the family, the head, and the sizes that are not those of the family's base model.
RECIPES: dict[str, tuple[str, str, Keys]] = {
    "minilm": ("bert", "embedding", MINILM),
    "bert": ("bert", "embedding", {}),
    "distilbert": ("distilbert", "sequence", {"num_labels": 5}),
    "roberta": ("roberta", "qa", ROBERTA),
    "xlm-roberta": ("xlm-roberta", "token", ROBERTA | {"vocab_size": 250002, "num_labels": 9}),
    "mpnet": ("mpnet", "embedding", {"max_position_embeddings": 514}),
    "modernbert": ("modernbert", "embedding", {}),
    "modernbert-outliers": ("modernbert", "sequence", {"num_hidden_layers": 4, "classifier_pooling": "mean"}),
    "vit": ("vit", "image", {"num_labels": 1000}),
    "flan-t5": ("t5", "generate", FLAN_SMALL),
}


@dataclass
class Model:
    folder: Path
    head: str
    network: Any  # in fp32, on the bench's device
    tokenizer: Any

    def ensemble(self, keys: Keys, pool: Keys | None = None, max_length: int = 512) -> Keys:
        """Takes text to the model's own outputs, or to an embedding if there are keys for a pool step."""
        steps = [
            {"name": "tokens", "kind": "tokenize", "tokenizer": str(self.folder), "max_length": max_length},
            {"name": "model", "kind": "transformer", "model": str(self.folder)} | keys,
        ]
        names = {"embedding": ["last_hidden_state"], "qa": ["start_logits", "end_logits"]}.get(self.head, ["logits"])
        outputs = {name: f"model.{name}" for name in names}
        if pool is not None:
            steps.append({"name": "vector", "kind": "pool"} | pool)
            outputs = {"embedding": "vector.embedding"}
        return {"inputs": {"text": "string"}, "steps": steps, "outputs": outputs}


def randomize(network: Any) -> None:
    """A new model has zero biases and tiny weights, which would hide most mistakes."""
    for name, weights in network.named_parameters():
        if weights.dim() == 1:
            weights.data.normal_(1 if "norm" in name.lower() and name.endswith("weight") else 0, 0.1)
        elif weights.dim() == 2 and "embed" not in name and "shared" not in name and "relative" not in name:
            weights.data.normal_(0, 0.7 / weights.shape[1] ** 0.5)
        else:
            weights.data.normal_(0, 0.03 if "projection" in name or "shared" in name else 0.5)
        if name.endswith(".q.weight") and network.config.model_type == "t5":  # which does not scale its scores
            weights.data /= 4


def make(bench: Bench, name: str) -> Model:
    family, head, sizes = RECIPES[name]
    if bench.rehearses:
        sizes = sizes | {"num_hidden_layers": 2}
    torch.manual_seed(0)
    with torch.device(bench.torch_device):
        network = HEADS[head].from_config(transformers.AutoConfig.for_model(family, **sizes)).eval()
    randomize(network)
    if name == "modernbert-outliers":  # the published model has a channel that reaches 38,000
        layer = network.model.layers[1].mlp
        inner, gate = layer.Wi.weight.data.chunk(2)
        gate.copy_(inner)  # so that all terms of the channel have one sign
        layer.Wo.weight.data[7] = 100
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        inputs.tokenizer(family if family == "modernbert" else "bert")
    )
    folder = bench.folder / name
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Model(folder, head, network, tokenizer)


def export(model: Model) -> Path:
    """Writes an embedding model as an ONNX file."""

    class States(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = transformers.AutoModel.from_pretrained(model.folder, attn_implementation="eager")

        def forward(self, ids: Any, mask: Any) -> Any:
            bias = (mask[:, None, None, :] - 1) * 1e9
            return self.network(input_ids=ids, attention_mask=bias, token_type_ids=ids * 0).last_hidden_state

    path, names = model.folder.with_suffix(".onnx"), ["input_ids", "attention_mask", "last_hidden_state"]
    example = torch.ones(2, 5, dtype=torch.int64)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            States().eval(),
            (example, example.clone()),
            path,
            input_names=names[:2],
            output_names=names[2:],
            dynamic_axes={name: {0: "batch", 1: "tokens"} for name in names},
            opset_version=17,
            dynamo=False,
        )
    return path
