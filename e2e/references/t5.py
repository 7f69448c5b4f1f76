"""Writes the greedy answers of transformers that the tests of the generate kind compare with, and tiny T5 models.

Run it from any folder, with torch and transformers 5 installed.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers

ROOT = Path(__file__).resolve().parents[2]
TESTDATA = ROOT / "backends" / "generate" / "testdata"

STORY = (
    "The old bridge over the river was closed on Monday after engineers found cracks in two of its piers. "
    "The council said that a ferry would run every twenty minutes until the repairs are finished in spring. "
    "Shop owners on the east bank fear that they will lose the customers who used to walk across. "
)
PROMPTS = [
    "Answer the question. What colour is a ripe banana?",
    "translate English to German: The bridge is closed until spring, so please take the ferry.",
    "translate English to French: " + STORY,
    "summarize: " + STORY * 9,  # is cut at 512 tokens
    "Write a long story about a dog who learns to sail.",
    "Café 🙂 <extra_id_0> 東京",
    "",
]


def greedy(model: Any, ids: list[int], limit: int, **options: Any) -> list[int]:
    answer = model.generate(torch.tensor([ids]), max_new_tokens=limit, do_sample=False, num_beams=1, **options)
    return [int(token) for token in answer[0, 1:]]


def write(path: Path, cases: list[dict[str, Any]]) -> None:
    path.write_text("".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases), encoding="utf-8")


def record_hub_model(name: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)

    def case(text: str, limit: int, stop: list[str] | None = None) -> dict[str, Any]:
        prompt = tokenizer(text, truncation=True, max_length=512).input_ids
        ids = greedy(model, prompt, limit, stop_strings=stop, tokenizer=tokenizer)
        answer = tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return {"text": text, "input_ids": prompt, "limit": limit, "stop": stop, "ids": ids, "answer": answer}

    cases = [case(text, 150) for text in PROMPTS]
    cases += [case(PROMPTS[1], 150, stop) for stop in ([","], ["never", "cke is"], ["rüc"])]
    write(TESTDATA / f"{Path(name).name}.jsonl", cases)


def save_tiny(name: str, family: str, *, own_head: bool, saved: dict[str, Any], **options: Any) -> None:
    """Saves a random model, with its config.json changed to what another version of transformers writes."""
    folder = TESTDATA / name
    shutil.rmtree(folder, ignore_errors=True)
    sizes = {"vocab_size": 40, "d_model": 12, "d_ff": 20, "d_kv": 8, "num_heads": 2, "num_layers": 2}
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(family, decoder_start_token_id=0, **sizes | options)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    if own_head:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    # A new model would repeat one token, whatever its prompt and the places of its tokens.
    for key, parameter in model.named_parameters():
        parameter.data.normal_(1 if "layer_norm" in key else 0, 2 if "relative" in key else 0.45)
    model.save_pretrained(folder)
    settings = json.loads((folder / "config.json").read_bytes()) | saved
    write(folder / "config.json", [{key: value for key, value in settings.items() if value is not None}])

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    cases = []
    for length in [1, 5, 31, 32, 70, 300]:
        prompt = torch.randint(40, (length,)).tolist()
        # Random tokens try the decoder's cache harder than its own, which soon repeat.
        forced = [0, *torch.randint(40, (140 - length // 3,)).tolist()]
        every = model(torch.tensor([prompt]), decoder_input_ids=torch.tensor([forced])).logits.detach()
        logits = every[:, 0]
        for warp in [
            transformers.TemperatureLogitsWarper(2.0),
            transformers.TopKLogitsWarper(8),
            transformers.TopPLogitsWarper(0.8),
        ]:
            logits = warp(None, logits)
        cases.append(
            {
                "input_ids": prompt,
                "limit": 40,
                "ids": greedy(model, prompt, 40),
                "chances": [round(chance, 4) for chance in logits.softmax(-1)[0].tolist()],
                "forced": forced,
                "logits": [round(logit, 5) for logit in every[0, :, 5].tolist()],  # of one token, at each step
            }
        )
    write(folder / "answers.jsonl", cases)


def main() -> None:
    TESTDATA.mkdir(exist_ok=True)
    version4 = {"scale_decoder_outputs": None, "dense_act_fn": None, "is_gated_act": None}
    gated = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    save_tiny("t5", "t5", own_head=False, saved=version4)
    save_tiny("flan", "t5", own_head=True, saved=version4 | gated, num_layers=3, num_decoder_layers=2, **gated)
    odd = {"relative_attention_num_buckets": 14, "relative_attention_max_distance": 48, "eos_token_id": [1, 7]}
    save_tiny("saved-by-5", "t5", own_head=True, saved={}, **gated, **odd)
    save_tiny("mt5", "mt5", own_head=True, saved={"feed_forward_proj": None, **version4})
    for name in ["google/flan-t5-small", "google-t5/t5-small"]:
        record_hub_model(name)


if __name__ == "__main__":
    main()
