"""Saves tiny DeBERTa models with each head, and their answers.

Run it from any folder, with torch, transformers 5 and sentence-transformers 6 installed. Then record the answers of the
QA model with transformers 4, which has that pipeline: `deberta.py qa`.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import generate
import texts
import tiny
import tokenizers
import transformers

ENCODERS = generate.ROOT / "backends" / "transformer" / "testdata"
MODELS = generate.TESTDATA / "models"

# As the published models have it, with fewer buckets.
V3: dict[str, Any] = {
    "relative_attention": True,
    "position_buckets": 8,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
}
V2: dict[str, Any] = V3 | {"conv_kernel_size": 3, "conv_act": "gelu", "attention_head_size": 4}


def edit_config(folder: Path, **keys: Any) -> None:
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | keys, indent=2) + "\n", encoding="utf-8")


def save_encoder(name: str, head: str, longest: int, **options: Any) -> None:
    labels = {} if head == "qa" else {"num_labels": 3}
    sizes = {"vocab_size": 16, "max_position_embeddings": longest}
    tiny.save_encoder(ENCODERS / name, tiny.random_model("deberta-v2", head, **sizes | labels | options), longest)
    if head == "sequence":  # of a masked first token, PyTorch makes the mean of all tokens, padding included
        path = ENCODERS / name / "answers.json"
        cases = [case for case in json.loads(path.read_bytes()) if case["inputs"]["attention_mask"][0]]
        path.write_text(json.dumps(cases) + "\n", encoding="utf-8")


def save_encoders() -> None:
    save_encoder("deberta-embedding", "embedding", 40, **V2)
    save_encoder("deberta-token", "token", 23, **V3 | {"position_buckets": 7, "max_position_embeddings": 12})
    edit_config(ENCODERS / "deberta-token", pos_att_type="P2C | c2p")
    # These two have the published buckets, and rows of several tiles.
    save_encoder("deberta-sequence", "sequence", 512, **V3 | {"position_buckets": 256})
    save_encoder("deberta-qa", "qa", 300, **V3 | {"position_buckets": 16, "max_relative_positions": 70})

    # What no published model has.
    relative = {"relative_attention": True, "max_relative_positions": 5}
    save_encoder("deberta-own-keys", "token", 23, pos_att_type=["c2p", "p2c"], type_vocab_size=2, **relative)
    save_encoder("deberta-c2p", "token", 23, pos_att_type=["c2p"], embedding_size=6, **relative)
    save_encoder("deberta-p2c", "sequence", 23, pos_att_type=["p2c"], pooler_hidden_act="tanh", **relative)
    convolution = {"conv_kernel_size": 5, "conv_groups": 2, "num_hidden_layers": 1}
    save_encoder("deberta-absolute", "sequence", 23, pos_att_type=["c2p"], **convolution)


def trained_tokenizer(limit: int) -> Any:
    trained = tokenizers.SentencePieceUnigramTokenizer()
    special = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]
    corpus = [texts.LONG, *texts.NAMES, *texts.TEXTS]
    trained.train_from_iterator(corpus, vocab_size=200, special_tokens=special, unk_token="[UNK]", show_progress=False)
    pieces = [(piece, score) for piece, score in json.loads(trained.to_str())["model"]["vocab"]]
    return transformers.DebertaV2Tokenizer(vocab=pieces, model_max_length=limit)


def save_pipeline(name: str, head: str, labels: list[str], limit: int = 96, **options: Any) -> str:
    folder = MODELS / name
    shutil.rmtree(folder, ignore_errors=True)
    tokenizer = trained_tokenizer(limit)
    tokenizer.save_pretrained(folder)
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()), ensure_ascii=False) + "\n", encoding="utf-8")
    if labels:
        options |= {"id2label": dict(enumerate(labels)), "label2id": {label: i for i, label in enumerate(labels)}}
    sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 96}
    tiny.random_model("deberta-v2", head, **V3 | sizes | options).save_pretrained(folder)
    return str(folder)


def save_pipelines() -> None:
    # The pipeline reads as far as the tokenizer allows, and CrossEncoder no farther than the model's positions.
    guard = save_pipeline("deberta-guard", "sequence", ["SAFE", "INJECTION"], limit=300)
    generate.write_answers("deberta-guard", generate.classify(guard))
    reranker = save_pipeline("deberta-reranker", "sequence", ["LABEL_0"], limit=300)
    generate.write_answers("deberta-reranker", generate.rerank(reranker))
    tagger = save_pipeline("deberta-ner", "token", ["O", "B-PER", "I-PER", "I-LOC", "S-DATE"], **V2)
    # In the last text, the pipeline cuts a word at a window's edge, and tutti does not.
    generate.write_answers("deberta-ner", generate.tag(tagger)[:-1])
    save_pipeline("deberta-qa", "qa", [])


if __name__ == "__main__":
    if sys.argv[1:] == ["qa"]:
        generate.write_answers("deberta-qa", generate.answer(str(MODELS / "deberta-qa")))
    else:
        save_encoders()
        save_pipelines()
