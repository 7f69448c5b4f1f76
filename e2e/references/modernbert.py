"""Saves tiny ModernBERT models with each head, and the answers of those and of the published one.

Run it from any folder, with torch, transformers 5 and sentence-transformers 6 installed.
"""

import json
from pathlib import Path
from typing import Any

import generate
import tiny

TESTDATA = Path(__file__).resolve().parents[2] / "backends" / "transformer" / "testdata"
# Several windows long, and no multiple of one.
LONGEST = 23


def random_model(head: str, **options: Any) -> Any:
    model = tiny.random_model("modernbert", head, global_attn_every_n_layers=2, local_attention=6, **options)
    for layer in model.base_model.layers:  # a gate multiplies two of its results, so this keeps them at BERT's size
        layer.mlp.Wi.weight.data /= 2
    return model


def save(name: str, head: str, **options: Any) -> None:
    special = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
    sizes = {"vocab_size": 16, "max_position_embeddings": LONGEST}
    labels = {} if head == "qa" else {"num_labels": 3}
    tiny.save_encoder(TESTDATA / name, random_model(head, **special | sizes | labels | options), LONGEST)


def respell(folder: Path, **keys: Any) -> None:
    """Gives a model's config.json the keys that transformers 4 writes."""
    path = folder / "config.json"
    config = json.loads(path.read_text(encoding="utf-8"))
    rotations = config.pop("rope_parameters")
    del config["layer_types"]
    config["global_rope_theta"] = rotations["full_attention"]["rope_theta"]
    config["local_rope_theta"] = rotations["sliding_attention"]["rope_theta"]
    path.write_text(json.dumps(config | keys, indent=2) + "\n", encoding="utf-8")


def save_scaled() -> None:
    """Saves a model whose rotations are scaled for longer texts, with the keys of transformers 4."""
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8}
    save("modernbert-yarn", "embedding", global_rope_theta=50.0, local_rope_theta=5.0, rope_scaling=dict(yarn))
    respell(TESTDATA / "modernbert-yarn", rope_scaling=yarn)


def write_published() -> None:
    generate.write_answers("ModernBERT-base", generate.embed("answerdotai/ModernBERT-base"))


if __name__ == "__main__":
    write_published()
    for task in tiny.HEADS:
        activation = "silu" if task == "qa" else "gelu"
        save(f"modernbert-{task}", task, global_rope_theta=50.0, local_rope_theta=5.0, classifier_activation=activation)
    respell(TESTDATA / "modernbert-token")
    save_scaled()
    types = ["sliding_attention", "full_attention"]
    save("modernbert-mean", "sequence", classifier_pooling="mean", classifier_bias=True, layer_types=types)
