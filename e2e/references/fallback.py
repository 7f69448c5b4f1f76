"""Saves tiny models of families that tutti lacks, exports them as its refusals say, and records the libraries' answers.

Run it from any folder, in two environments, since optimum needs transformers 4:

    fallback.py save            with torch, transformers 5 and sentence-transformers 6
    fallback.py export TUTTI    with optimum-onnx[onnxruntime] and sentence-transformers 5, and optimum-cli in PATH
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import generate
import tiny
import torch
import transformers
from sentence_transformers import SentenceTransformer, models

MODELS = generate.TESTDATA / "models"
NAMES = ["electra-embedder", "electra-reranker", "electra-ner", "albert-classifier", "mobilebert-qa", "gpt2-embedder"]


def save(name: str, family: str, head: str, tokenizer_of: str, **options: Any) -> str:
    """Saves a model with the tokenizer of another test model."""
    folder = MODELS / name
    shutil.rmtree(folder, ignore_errors=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS / tokenizer_of)
    tokenizer.save_pretrained(folder)
    sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 96, "num_hidden_layers": 1}
    tiny.random_model(family, head, **sizes | options).save_pretrained(folder)
    return str(folder)


def save_embedder(folder: str, pooling: str, *more: Any) -> None:
    modules = [models.Transformer(folder, max_seq_length=80), models.Pooling(8, pooling), *more]
    model = SentenceTransformer(modules=modules, prompts={"query": "Find: "}, default_prompt_name="query")
    model.save(folder, create_model_card=False)
    generate.write_answers(Path(folder).name, generate.embed(folder))


def save_all() -> None:
    narrow = {"embedding_size": 4}
    folder = save("electra-embedder", "electra", "embedding", "multi-label", **narrow)
    torch.manual_seed(0)
    save_embedder(folder, "cls", models.Dense(8, 5), models.Normalize())

    no_ids = dict.fromkeys(["bos_token_id", "eos_token_id"], 0)
    folder = save("gpt2-embedder", "gpt2", "embedding", "roberta-qa", n_inner=12, **no_ids)
    save_embedder(folder, "lasttoken")

    folder = save("electra-reranker", "electra", "sequence", "multi-label", num_labels=1, **narrow)
    generate.write_answers("electra-reranker", generate.rerank(folder))

    tags = dict(enumerate(["O", "B-PER", "I-PER"]))
    folder = save("electra-ner", "electra", "token", "multi-label", id2label=tags, **narrow)
    generate.write_answers("electra-ner", generate.tag(folder))

    moods = dict(enumerate(["sad", "calm", "glad"]))
    folder = save("albert-classifier", "albert", "sequence", "multi-label", id2label=moods, **narrow)
    generate.write_answers("albert-classifier", generate.classify(folder))

    bottlenecks = {"intra_bottleneck_size": 4, "true_hidden_size": 4, "num_feedforward_networks": 2}
    save("mobilebert-qa", "mobilebert", "qa", "multi-label", **narrow | bottlenecks)


def export(tutti: str, folder: Path) -> None:
    """Runs the export command of tutti's refusal, and keeps only the graph."""
    shutil.rmtree(folder / "onnx", ignore_errors=True)
    refusal = subprocess.run([tutti, "config", "--model", folder], capture_output=True, text=True, check=False).stderr
    (command,) = [line for line in refusal.splitlines() if line.startswith("  optimum-cli")]
    subprocess.run(["sh", "-c", command], check=True)
    for path in (folder / "onnx").iterdir():
        if path.name != "model.onnx":
            path.unlink()
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()), ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    if sys.argv[1] == "save":
        save_all()
    else:
        for model_name in NAMES:
            export(sys.argv[2], MODELS / model_name)
        # Only transformers 4 has this pipeline.
        generate.write_answers("mobilebert-qa", generate.answer(str(MODELS / "mobilebert-qa")))
