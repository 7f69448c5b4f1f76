"""Saves tiny NomicBERT and GTE models, and their answers.

Run it from any folder, after generate.py, with torch, transformers 5 and sentence-transformers 6 installed.
The answers are those of transformers' own classes. Some folders are then respelled as their authors' code saves them.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import generate
import sentence
import tiny
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoTokenizer

TESTDATA = generate.ROOT / "backends" / "transformer" / "testdata"
LONGEST, HEAD_SIZE = 23, 8
THETA, NTK = 20.0, 8.0
# What GTE's authors call ntk is a linear scaling, of a rotation with a larger base.
GTE_ROPE = {"rope_type": "linear", "rope_theta": THETA * NTK, "factor": NTK ** (2 / HEAD_SIZE)}
NOMIC_ROPE = {"rope_type": "default", "rope_theta": THETA}
Config = dict[str, Any]


def random_model(family: str, head: str, **options: Any) -> Any:
    rotation = dict(GTE_ROPE if family == "gte" else NOMIC_ROPE)
    usual = {"hidden_size": 2 * HEAD_SIZE, "rope_parameters": rotation, "layer_norm_eps": 0.01}
    model = tiny.random_model(family, head, **usual | options)
    for name, weight in model.named_parameters():
        if "_proj.weight" in name:  # twice as wide as the other tiny models, and a gate multiplies two results
            weight.data /= 2
    return model


def authors_code(repository: str, modules: str, name: str) -> dict[str, str]:
    heads = {
        f"AutoModel{end}": f"modeling{modules}.{name}{end}" for end in ("ForMaskedLM", "ForSequenceClassification")
    }
    classes = {"AutoConfig": f"configuration{modules}.{name}Config", "AutoModel": f"modeling{modules}.{name}Model"}
    return {key: f"{repository}--{value}" for key, value in (classes | heads).items()}


def as_nomic_saves(config: Config) -> Config:
    renamed = {"n_embd": "hidden_size", "n_inner": "intermediate_size", "n_layer": "num_hidden_layers"}
    renamed |= {"n_head": "num_attention_heads", "layer_norm_epsilon": "layer_norm_eps"}
    config |= {key: config.pop(usual) for key, usual in renamed.items()}
    for key in ("hidden_act", "head_dim", "rope_parameters", "max_position_embeddings", "pad_token_id"):
        del config[key]
    off = "causal mlp_fc1_bias mlp_fc2_bias parallel_block parallel_block_tied_norm prenorm qkv_proj_bias use_rms_norm"
    off += " reorder_and_upcast_attn rotary_emb_interleaved scale_attn_by_inverse_layer_idx"
    on = "dense_seq_output fused_bias_fc fused_dropout_add_ln scale_attn_weights use_flash_attn use_xentropy"
    config |= dict.fromkeys(off.split(), False) | dict.fromkeys(on.split(), True)
    config |= {"activation_function": "swiglu", "attn_pdrop": 0.0, "summary_type": "cls_index"}
    config |= {"rotary_emb_base": THETA, "rotary_emb_fraction": 1.0, "rotary_emb_scale_base": None}
    config |= {"n_positions": 8192, "max_trained_positions": 2048, "rotary_scaling_factor": None}
    config["pad_vocab_size_multiple"] = 1
    return config | {"auto_map": authors_code("nomic-ai/nomic-bert-2048", "_hf_nomic_bert", "NomicBert")}


def as_gte_saves(config: Config) -> Config:
    del config["rope_parameters"]
    config |= {"model_type": "new", "architectures": [config["architectures"][0].replace("Gte", "New")]}
    config |= {"rope_theta": THETA, "rope_scaling": {"type": "ntk", "factor": NTK}, "position_embedding_type": "rope"}
    off = ["logn_attention_clip1", "logn_attention_scale", "unpad_inputs", "use_memory_efficient_attention"]
    config |= dict.fromkeys(off, False) | {"layer_norm_type": "layer_norm", "pack_qkv": True}
    return config | {"auto_map": authors_code("Alibaba-NLP/new-impl", "", "New")}


def respell(folder: Path) -> None:
    path = folder / "config.json"
    config = json.loads(path.read_text(encoding="utf-8"))
    family = config["model_type"]
    config = as_gte_saves(config) if family == "gte" else as_nomic_saves(config)
    path.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")

    prefix = "new." if family == "gte" else "bert."
    weights = load_file(folder / "model.safetensors")
    weights = {name.replace(family + ".", prefix): weight for name, weight in weights.items()}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


def save(name: str, family: str, head: str, **options: Any) -> Path:
    labels = {} if head == "embedding" else {"num_labels": 3}
    model = random_model(family, head, vocab_size=16, max_position_embeddings=LONGEST, **labels | options)
    if not model.config.type_vocab_size:  # the model ignores token types, and the rows get some all the same
        model.config.type_vocab_size = 2
    tiny.save_encoder(TESTDATA / name, model, LONGEST)
    edit(TESTDATA / name, **options)
    return TESTDATA / name


def edit(folder: Path, **keys: Any) -> None:
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | keys, indent=2) + "\n", encoding="utf-8")


def save_with_tokenizer(name: str, family: str, head: str, tokenizer_of: str, **options: Any) -> str:
    folder = sentence.MODELS / name
    shutil.rmtree(folder, ignore_errors=True)
    tokenizer = AutoTokenizer.from_pretrained(sentence.MODELS / tokenizer_of)
    tokenizer.save_pretrained(folder)
    random_model(family, head, vocab_size=len(tokenizer), **options).save_pretrained(folder)
    return str(folder)


def write_embedder(name: str, family: str, **options: Any) -> Path:
    model = SentenceTransformer(save_with_tokenizer(name, family, "embedding", "multi-label", **options))
    generate.write_answers(name, generate.embed(sentence.saved(model, name)))
    return sentence.MODELS / name


def write_longer_embedder() -> None:
    """As in nomic-embed-text-v1.5, sentence-transformers is told to take more than max_position_embeddings."""
    folder = shutil.copytree(sentence.MODELS / "nomic-embedder", sentence.MODELS / "nomic-longer", dirs_exist_ok=True)
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 128}\n', encoding="utf-8")
    generate.write_answers("nomic-longer", generate.embed(str(folder)))


def write_reranker(name: str, family: str, tokenizer_of: str) -> Path:
    model = CrossEncoder(save_with_tokenizer(name, family, "sequence", tokenizer_of, num_labels=1))
    generate.write_answers(name, generate.rerank(sentence.saved(model, name), sentence.PAIRS))
    return sentence.MODELS / name


if __name__ == "__main__":
    for task in ("embedding", "sequence", "token"):
        save(f"nomic-{task}", "nomic_bert", task)
        save(f"gte-{task}", "gte", task, type_vocab_size=2)
    respell(save("nomic-authors", "nomic_bert", "sequence"))
    respell(save("new-embedding", "gte", "embedding", type_vocab_size=0))
    respell(save("new-sequence", "gte", "sequence"))

    write_embedder("nomic-embedder", "nomic_bert", max_position_embeddings=32, n_positions=128)
    write_longer_embedder()
    respell(write_reranker("nomic-reranker", "nomic_bert", "multi-label"))
    respell(write_embedder("gte-embedder", "gte", type_vocab_size=0))
    respell(write_reranker("gte-reranker", "gte", "xlm-roberta-reranker"))
