"""Saves tiny sparse embedders, and records what SparseEncoder answers with those and with bert-base-uncased.

Run it from any folder, after generate.py, with torch, transformers 5 and sentence-transformers 6 installed.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import generate
import texts
import torch
import transformers
from sentence_transformers import SparseEncoder
from sentence_transformers.base.modules import Router, Transformer
from sentence_transformers.sparse_encoder.modules import SparseStaticEmbedding, SpladePooling

MODELS = generate.TESTDATA / "models"
# By family, the folder whose tokenizer it borrows.
TOKENIZERS = {"roberta": "roberta-qa", "xlm-roberta": "xlm-roberta-ner", "mpnet": "roberta-qa"}


def masked_model(family: str, folder: Path, **options: Any) -> None:
    """Saves a masked-language model with its tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS / TOKENIZERS.get(family, "multi-label"))
    sizes: dict[str, Any] = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"vocab_size": len(tokenizer), "max_position_embeddings": 98}
    sizes["hidden_dim" if family == "distilbert" else "intermediate_size"] = 12
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **sizes | options)
    model = transformers.AutoModelForMaskedLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        scales_a_norm = "norm" in name.lower() and name.endswith("weight")
        parameter.data.normal_(1 if scales_a_norm else 0, 0.2 if parameter.dim() == 1 else 0.5)
        if parameter.shape == (config.vocab_size,):  # as in a trained model, most words get no weight
            parameter.data -= 2.5
    shutil.rmtree(folder, ignore_errors=True)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def splade(family: str, scratch: Path, pooling: SpladePooling, **options: Any) -> list[Any]:
    masked_model(family, scratch / family, **options)
    return [Transformer(str(scratch / family), transformer_task="fill-mask", max_seq_length=60), pooling]


def record(name: str, encode: Any, every: int = 1) -> None:
    """Records the weights of the words whose ids are multiples of a number."""
    cases: generate.Cases = []
    for text in texts.TEXTS:
        vector = encode(text).coalesce()
        indices = vector.indices()[0]
        kept = indices % every == 0
        cases.append(({"text": text}, {"indices": indices[kept].tolist(), "values": vector.values()[kept].tolist()}))
    generate.write_answers(name, cases)


def saved(name: str, model: SparseEncoder | None = None) -> SparseEncoder:
    """Saves a model, unless its folder is written already, and returns it as it loads from there."""
    folder = MODELS / name
    if model is not None:
        shutil.rmtree(folder, ignore_errors=True)
        model.save(str(folder), create_model_card=False)
    for path in folder.rglob("tokenizer.json"):
        path.write_text(json.dumps(json.loads(path.read_bytes()), ensure_ascii=False) + "\n", encoding="utf-8")
    loaded = SparseEncoder(str(folder))
    record(name, loaded.encode)
    return loaded


def write_families(scratch: Path) -> None:
    special = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
    modern = special | {"local_attention": 6, "global_attn_every_n_layers": 2}
    relative = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8}
    twice = "log1p_relu"
    families: dict[str, tuple[SpladePooling, dict[str, Any]]] = {
        # More words than the head takes at once.
        "distilbert": (SpladePooling("sum"), {"vocab_size": 2100, "activation": "relu"}),
        # These heads have a GELU whatever the layers have.
        "roberta": (SpladePooling("max", twice), {"hidden_act": "relu"}),
        "xlm-roberta": (SpladePooling("sum", twice), {"tie_word_embeddings": False}),
        "deberta-v2": (SpladePooling("max"), relative),
        "mpnet": (SpladePooling("max"), {}),
        "modernbert": (SpladePooling("max"), modern | {"classifier_bias": True, "classifier_activation": "relu"}),
    }
    for family, (pooling, options) in families.items():
        saved(f"sparse-{family}", SparseEncoder(modules=splade(family, scratch, pooling, **options)))
    modules = splade("deberta-v2", scratch, SpladePooling("max"), **relative, legacy=False)
    saved("sparse-deberta-new", SparseEncoder(modules=modules))

    # No module of sentence-transformers, so the library adds its own.
    masked_model("modernbert", MODELS / "sparse-plain", **modern, decoder_bias=False, tie_word_embeddings=False)
    saved("sparse-plain")


def write_prompted(scratch: Path) -> None:
    modules = splade("bert", scratch, SpladePooling("max"), hidden_act="relu", tie_word_embeddings=False)
    model = SparseEncoder(modules=modules, prompts={"query": "Who: "}, max_active_dims=12)
    record("sparse-bert-query", saved("sparse-bert", model).encode_query)


def write_inference_free(scratch: Path) -> None:
    documents = splade("bert", scratch, SpladePooling("max"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(scratch / "bert")
    weights = torch.randn(len(tokenizer)) * (torch.rand(len(tokenizer)) > 0.2)
    router = Router.for_query_document([SparseStaticEmbedding(tokenizer, weights)], documents)
    model = saved("sparse-routed", SparseEncoder(modules=[router], prompts={"query": "Who: "}, max_active_dims=20))
    record("sparse-routed-query", model.encode_query)
    record("sparse-routed-document", model.encode_document)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write_families(Path(temporary))
        write_prompted(Path(temporary))
        write_inference_free(Path(temporary))
    # A model that was not trained for it gives most words a weight.
    record("sparse-bert-base-uncased", SparseEncoder("google-bert/bert-base-uncased").encode, every=23)
