"""Saves tiny models with the modules that sentence-transformers can put after an encoder, and that library's answers.

Run it from any folder, after generate.py, with torch, transformers 5, sentence-transformers 6 and onnx installed.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import exports
import generate
import sentence
import texts
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.base.modules import Dense, Normalize, Router, Transformer
from sentence_transformers.sentence_transformer.modules import Dropout, LayerNorm, Pooling
from torch import nn

TEXTS = texts.TEXTS[:-1]
PAIRS = [(query, text[: len(texts.LONG)]) for query, text in sentence.PAIRS]
# The first ends in a space, which is a token by itself and none before a word. The second ends in a special token.
PROMPTS = {"query": "Find the ferry: ", "document": "A text</s>", "two words/one": "Rain"}


def encoder(name: str = "roberta-qa") -> Any:
    return Transformer(str(sentence.MODELS / name), max_seq_length=40)


def randomized(module: Any) -> Any:
    for name, parameter in module.named_parameters():
        parameter.data.normal_(1 if name == "norm.weight" else 0, 0.4)
    return module


def dense(width_in: int, width_out: int, activation: Any, **options: Any) -> Any:
    return randomized(Dense(width_in, width_out, activation_function=activation, **options))


def record_embeddings(name: str, encode: Callable[[str], Any], rows: list[str] = TEXTS) -> None:
    generate.write_answers(name, [({"text": text}, {"embedding": encode(text).tolist()}) for text in rows])


def record_scores(name: str, model: Any, pairs: list[tuple[str, str]] = PAIRS, **options: Any) -> None:
    cases: generate.Cases = []
    for query, text in pairs:
        answer = {"score": float(model.predict([(query, text)], **options)[0])}
        if isinstance(model.activation_fn, nn.Sigmoid):
            answer["logit"] = float(model.predict([(query, text)], activation_fn=nn.Identity(), **options)[0])
        cases.append(({"query": query, "text": text}, answer))
    generate.write_answers(name, cases)


def save_embedder(name: str, modules: list[Any], **options: Any) -> Any:
    return SentenceTransformer(sentence.saved(SentenceTransformer(modules=modules, **options), name))


def edit_json(path: Path, change: Callable[[Any], Any]) -> None:
    path.write_text(json.dumps(change(json.loads(path.read_bytes())), indent=2) + "\n", encoding="utf-8")


def write_dense() -> None:
    layers = [
        Normalize(),
        dense(8, 12, nn.Tanh()),
        Dropout(0.5),
        randomized(LayerNorm(12)),
        dense(12, 12, nn.GELU(), bias=False, use_residual=True),
        dense(12, 6, nn.SiLU(), use_residual=True),
        Normalize(),
    ]
    model = save_embedder("st6-dense", [encoder(), Normalize(), Pooling(8, "mean"), *layers], truncate_dim=4)
    record_embeddings("st6-dense", model.encode)

    path = sentence.MODELS / "st6-dense" / "model.onnx"
    names = ["input_ids", "attention_mask", "last_hidden_state"]
    torch.onnx.export(
        exports.States(model[0].model, names[:2]).eval(),
        (torch.full((2, 5), 7), torch.tensor([[1] * 5, [1] * 4 + [0]])),
        path,
        input_names=names[:2],
        output_names=names[2:],
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in names},
        dynamo=False,
    )

    activations = [nn.ReLU, nn.Mish, nn.Sigmoid, nn.LeakyReLU, nn.Softplus, nn.ELU, nn.Identity]
    layers = [dense(8, 8, activation(), use_residual=True) for activation in activations]
    record_embeddings("st6-activations", save_embedder("st6-activations", [encoder(), Pooling(8), *layers]).encode)


def write_poolings() -> None:
    modes = ["lasttoken", "weightedmean", "cls", "mean_sqrt_len_tokens", "max", "mean"]
    modules = [encoder(), Pooling(8, modes, include_prompt=False), Normalize()]
    model = save_embedder("st6-poolings", modules, prompts=PROMPTS, default_prompt_name="query")
    record_embeddings("st6-poolings", model.encode)
    record_embeddings("st6-poolings-embed_document", model.encode_document)
    record_embeddings("st6-poolings-embed_two_words_one", lambda text: model.encode(text, prompt_name="two words/one"))
    record_embeddings("st6-poolings-unprompted", lambda text: model.encode(text, prompt=""))

    # Older versions have a flag for each mode, and the flags' order in the file does not count.
    save_embedder("flagged-poolings", [encoder("multi-label"), Pooling(8)])
    flags = ["lasttoken", "weightedmean_tokens", "mean_tokens", "mean_sqrt_len_tokens", "max_tokens", "cls_token"]
    settings = {"word_embedding_dimension": 8} | {f"pooling_mode_{flag}": True for flag in flags}
    folder = sentence.MODELS / "flagged-poolings"
    edit_json(folder / "1_Pooling" / "config.json", lambda _: settings)
    record_embeddings("flagged-poolings", SentenceTransformer(str(folder)).encode)


def write_routers() -> None:
    heads = Router({"query": [dense(8, 5, nn.Tanh())], "document": [dense(8, 5, nn.ReLU())]})
    towers = Router.for_query_document(
        [encoder("multi-label"), Pooling(8, "cls")], [encoder(), Pooling(8), dense(8, 8, nn.Tanh())]
    )
    for name, modules in {"st6-two-heads": [encoder(), Pooling(8), heads], "st6-two-towers": [towers]}.items():
        model = save_embedder(name, [*modules, Normalize()], prompts={"query": "Find: "})
        record_embeddings(name, model.encode)
        record_embeddings(f"{name}-embed_query", model.encode_query)
        record_embeddings(f"{name}-embed_document", model.encode_document)


def save_cross_encoder(name: str, labels: int, **options: Any) -> Any:
    head = [dense(8, 8, nn.GELU()), randomized(LayerNorm(8)), dense(8, labels, None, module_output_name="scores")]
    return CrossEncoder(sentence.saved(CrossEncoder(modules=[encoder(), Pooling(8, "cls"), *head], **options), name))


def write_cross_encoders() -> None:
    model = save_cross_encoder("st6-dense-reranker", 1, prompts={"web": "On the web: "})
    record_scores("st6-dense-reranker", model)
    record_scores("st6-dense-reranker-rerank_web", model, prompt_name="web")

    model = save_cross_encoder("st6-dense-classifier", 3)
    cases: generate.Cases = []
    for query, text in PAIRS:
        scores = model.predict([(query, text)])[0]
        cases.append(
            ({"query": query, "text": text}, {"label": f"LABEL_{scores.argmax()}", "score": float(scores.max())})
        )
    generate.write_answers("st6-dense-classifier", cases)


if __name__ == "__main__":
    torch.manual_seed(0)
    write_dense()
    write_poolings()
    write_routers()
    write_cross_encoders()
