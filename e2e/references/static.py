"""Saves small static embedders, as model2vec and sentence-transformers do, and records each library's answers.

Run it from any folder, after generate.py, with torch, transformers 5, sentence-transformers 6, model2vec 0.13,
skeletoken and scikit-learn installed.
"""

import json
import shutil
import string
from pathlib import Path
from typing import Any

import generate
import numpy as np
import texts
import torch
from model2vec import StaticModel
from model2vec.distill import distill
from model2vec.model import quantize_model
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, StaticEmbedding
from tokenizers import Tokenizer

MODELS = generate.TESTDATA / "models"
TEXTS = [
    *texts.TEXTS,
    "🦕 🦖",  # no known token
    "🦕 the " * 30,  # unknown tokens count towards the limit
    "é" * 39 + " " * 30 + texts.STORY,  # the limit on characters comes first
]


def tokenizer_of(model: str) -> Tokenizer:
    return Tokenizer.from_file(str(MODELS / model / "tokenizer.json"))


def fresh(name: str) -> Path:
    shutil.rmtree(MODELS / name, ignore_errors=True)
    return MODELS / name


def record(name: str, encode: Any) -> None:
    generate.write_answers(name, [({"text": text}, {"embedding": encode(text).tolist()}) for text in TEXTS])


def write_model2vec(name: str, model: StaticModel) -> None:
    model.save_pretrained(fresh(name))
    (MODELS / name / "README.md").unlink()
    record(name, StaticModel.from_pretrained(MODELS / name).encode)


def random_model2vec(tokenizer: Tokenizer, **options: Any) -> StaticModel:
    vectors = np.random.default_rng(0).normal(size=(tokenizer.get_vocab_size(), 19)).astype(np.float32)
    return StaticModel(vectors, tokenizer, **options)


def write_tiny_model2vec() -> None:
    word_piece = tokenizer_of("multi-label")
    write_model2vec("static-model2vec", random_model2vec(word_piece, normalize=True, max_length=40))
    record("static-model2vec-as-sentence", SentenceTransformer(str(MODELS / "static-model2vec")).encode)

    unigram = random_model2vec(tokenizer_of("xlm-roberta-ner"))
    write_model2vec("static-int8", quantize_model(unigram, quantize_to="int8"))

    random = np.random.default_rng(1)
    count = word_piece.get_vocab_size()
    shared = StaticModel(
        random.normal(size=(24, 19)).astype(np.float16),
        word_piece,
        weights=random.uniform(0.1, 3, count),
        token_mapping=random.integers(24, size=count, dtype=np.int32),
        max_length=None,
    )
    write_model2vec("static-mapped", shared)


def write_sentence() -> None:
    torch.manual_seed(0)
    tokenizer = tokenizer_of("multi-label")
    tokenizer.enable_truncation(50, direction="left")
    modules = [StaticEmbedding(tokenizer, embedding_dim=19), Dense(19, 12), Normalize()]
    model = SentenceTransformer(modules=modules, prompts={"query": "Who: "}, truncate_dim=9)
    model.save(str(fresh("static-sentence")), create_model_card=False)
    model = SentenceTransformer(str(MODELS / "static-sentence"))
    record("static-sentence", model.encode)
    record("static-sentence-query", model.encode_query)

    # Version 3 of the library put the table in a folder of its own, as the published models have it.
    folder = fresh("static-nested")
    table = folder / "0_StaticEmbedding"
    SentenceTransformer(modules=[StaticEmbedding(tokenizer_of("roberta-qa"), embedding_dim=19)]).save(
        str(table), create_model_card=False
    )
    (table / "modules.json").unlink()
    (table / "config_sentence_transformers.json").rename(folder / "config_sentence_transformers.json")
    module = {"idx": 0, "name": "0", "path": table.name, "type": "sentence_transformers.models.StaticEmbedding"}
    (folder / "modules.json").write_text(json.dumps([module]) + "\n", encoding="utf-8")
    record("static-nested", SentenceTransformer(str(folder)).encode)

    for path in [MODELS / "static-sentence" / "tokenizer.json", table / "tokenizer.json"]:
        path.write_text(json.dumps(json.loads(path.read_bytes()), ensure_ascii=False) + "\n", encoding="utf-8")


def write_distilled() -> None:
    """Distils MiniLM, and keeps the tokens that the tests' texts have."""
    whole = distill("sentence-transformers/all-MiniLM-L6-v2", pca_dims=64)
    messages = (generate.ROOT / "e2e" / "bench" / "messages.txt").read_text(encoding="utf-8")
    example = (generate.ROOT / "configs" / "examples" / "static-cascade.yaml").read_text(encoding="utf-8")
    corpus = [*TEXTS, *messages.splitlines(), example[example.index("&labels") :], " ".join(string.ascii_lowercase)]
    file = json.loads(whole.tokenizer.to_str())
    kept = {token["id"] for token in file["added_tokens"]}
    kept |= {token for text in corpus for token in whole.tokenizer.encode(text, add_special_tokens=False).ids}
    ids = sorted(kept)
    file["model"]["vocab"] = {whole.tokens[old]: new for new, old in enumerate(ids)}
    for token in file["added_tokens"]:
        token["id"] = ids.index(token["id"])
    weights = None if whole.weights is None else whole.weights[ids]
    tokenizer = Tokenizer.from_str(json.dumps(file))
    write_model2vec("static-minilm", StaticModel(whole.embedding[ids], tokenizer, whole.config, True, weights=weights))


if __name__ == "__main__":
    write_tiny_model2vec()
    write_sentence()
    write_distilled()
