"""Saves tiny decoders that are read once (Llama, Mistral, Qwen and Gemma), and their answers to rows of ids.

Run it from any folder, with torch and transformers 5 installed.
"""

import json
from pathlib import Path
from typing import Any

import tiny
import torch
import transformers

TESTDATA = Path(__file__).resolve().parents[2] / "backends" / "transformer" / "testdata"
# Many windows long, and past one tile of the kernels.
LONGEST = 45
NEXT_TOKENS = [11, 3]
SIZES = {"vocab_size": 16, "max_position_embeddings": LONGEST, "num_attention_heads": 4, "num_key_value_heads": 2}
LOCAL_THEN_GLOBAL = ["sliding_attention", "full_attention"]


def random_decoder(family: str, head: str, **options: Any) -> Any:
    model = tiny.random_model(family, head, **SIZES | options)
    for name, parameter in model.named_parameters():
        if name.endswith("_proj.weight"):  # so that a wider model's results are no larger
            parameter.data *= (8 / model.config.hidden_size) ** 0.5
        if "gate_proj" in name or "up_proj" in name:  # a gate multiplies two results, so this keeps their size
            parameter.data /= 2
        if family == "gemma3_text" and "norm" in name:  # whose scales are stored less 1
            parameter.data -= 1
    return model


def save(name: str, family: str, head: str, **options: Any) -> None:
    tiny.save_encoder(TESTDATA / name, random_decoder(family, head, use_cache=False, **options), LONGEST)


def save_language_model(name: str, family: str, **options: Any) -> None:
    """Saves a model with its language head. Its answers are the logits of NEXT_TOKENS after each row."""
    tiny.HEADS["language"] = transformers.AutoModelForCausalLM
    save(name, family, "language", **options)
    path = TESTDATA / name / "answers.json"
    cases = json.loads(path.read_text(encoding="utf-8"))
    for case in cases:
        logits = torch.tensor(case["outputs"]["logits"], dtype=torch.float64).view(-1, SIZES["vocab_size"])
        case["outputs"]["logits"] = logits[-1, NEXT_TOKENS].tolist()
    path.write_text(json.dumps(cases) + "\n", encoding="utf-8")


def respell(name: str, **keys: Any) -> None:
    """Gives a model's config.json the keys that transformers 4 writes, and checks that they mean the same."""
    folder = TESTDATA / name
    before = transformers.AutoConfig.from_pretrained(folder)
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    for key in ["rope_parameters", "layer_types"]:
        config.pop(key, None)
    (folder / "config.json").write_text(json.dumps(config | keys, indent=2) + "\n", encoding="utf-8")
    after = transformers.AutoConfig.from_pretrained(folder)
    after.rope_parameters.pop("type", None)
    assert after.rope_parameters == before.rope_parameters
    assert getattr(after, "layer_types", None) == getattr(before, "layer_types", None)


def save_llamas() -> None:
    llama3 = {
        "rope_type": "llama3",
        "factor": 4.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    }
    rope = llama3 | {"rope_theta": 50.0}
    save("llama-embedding", "llama", "embedding", head_dim=16, rope_parameters=rope)
    respell("llama-embedding", rope_theta=50.0, rope_scaling=llama3)
    biases = {"attention_bias": True, "mlp_bias": True}
    save("llama-sequence", "llama", "sequence", head_dim=6, num_labels=3, pad_token_id=4, **biases)
    save("llama-bidirectional", "llama", "embedding", is_causal=False)
    save("mistral-embedding", "mistral", "embedding", head_dim=4, sliding_window=4, num_key_value_heads=1)
    save("mistral-sequence", "mistral", "sequence", num_labels=3, sliding_window=None, rms_norm_eps=0.1)
    save("mistral-bidirectional", "mistral", "embedding", sliding_window=3, is_causal=False)


def save_qwens() -> None:
    window = {"use_sliding_window": True, "sliding_window": 5}
    yarn = {"factor": 3.0, "original_max_position_embeddings": 15, "beta_fast": 2}
    rope = yarn | {"rope_type": "yarn", "rope_theta": 20.0}
    save("qwen2-embedding", "qwen2", "embedding", hidden_size=32, max_window_layers=1, rope_parameters=rope, **window)
    respell("qwen2-embedding", rope_theta=20.0, rope_scaling=yarn | {"type": "yarn"})
    save("qwen2-token", "qwen2", "token", num_labels=3)
    save("qwen3-embedding", "qwen3", "embedding", head_dim=16, layer_types=LOCAL_THEN_GLOBAL, **window)
    save("qwen3-sequence", "qwen3", "sequence", head_dim=4, num_labels=1, attention_bias=True)
    save_language_model("qwen3-next", "qwen3", head_dim=4)
    save_language_model("qwen3-next-tied", "qwen3", head_dim=4, tie_word_embeddings=True)


def save_gemmas() -> None:
    linear = {"rope_type": "linear", "factor": 2.0}
    ropes = {
        "full_attention": linear | {"rope_theta": 90.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 7.0},
    }
    options = {"query_pre_attn_scalar": 9, "sliding_window": 7, "layer_types": LOCAL_THEN_GLOBAL}
    both_ways = options | {"use_bidirectional_attention": True, "rope_parameters": ropes}
    save("gemma3-embedding", "gemma3_text", "embedding", head_dim=16, **both_ways)
    save("gemma3-older", "gemma3_text", "embedding", head_dim=4, **both_ways)
    respell("gemma3-older", rope_theta=90.0, rope_local_base_freq=7.0, rope_scaling=linear, sliding_window_pattern=2)
    save("gemma3-sequence", "gemma3_text", "sequence", head_dim=4, num_labels=3, **options)


if __name__ == "__main__":
    save_llamas()
    save_qwens()
    save_gemmas()
