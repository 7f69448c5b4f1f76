"""Saves tiny models as sentence-transformers 6 does, and that version's answers.

Run it from any folder, after generate.py, with torch, transformers 5 and sentence-transformers 6 installed.
"""

import json
import shutil

import generate
import texts
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

MODELS = generate.TESTDATA / "models"
PAIRS = [*texts.QUERIES, (" apples ", " pears\n")]


def saved(model: CrossEncoder | SentenceTransformer, name: str) -> str:
    folder = MODELS / name
    shutil.rmtree(folder, ignore_errors=True)
    model.save(str(folder), create_model_card=False)
    for path in folder.rglob("tokenizer.json"):
        path.write_text(json.dumps(json.loads(path.read_bytes()), ensure_ascii=False) + "\n", encoding="utf-8")
    return str(folder)


def write_embedder() -> None:
    torch.manual_seed(0)  # for the pooler, which the folder lacks and nothing reads
    model = SentenceTransformer(str(MODELS / "roberta-qa"))
    model.max_seq_length = 40
    generate.write_answers("st6-embedder", generate.embed(saved(model, "st6-embedder")))


def write_reranker() -> None:
    folder = saved(CrossEncoder(str(MODELS / "xlm-roberta-reranker")), "st6-reranker")
    generate.write_answers("st6-reranker", generate.rerank(folder, PAIRS))


def write_pair_classifier() -> None:
    model = CrossEncoder(saved(CrossEncoder(str(MODELS / "multi-label")), "st6-pair-classifier"))
    cases: generate.Cases = []
    for query, text in PAIRS:
        scores = model.predict([(query, text)])[0]
        best = {"label": model.config.id2label[int(scores.argmax())], "score": float(scores.max())}
        cases.append(({"query": query, "text": text}, best))
    generate.write_answers("st6-pair-classifier", cases)


if __name__ == "__main__":
    write_embedder()
    write_reranker()
    write_pair_classifier()
    # sentence-transformers never saved this model, so it answers as the newest version does, with no trimming.
    generate.write_answers("roberta-base", generate.embed("FacebookAI/roberta-base"))
