"""Saves tiny BART classifiers, and their answers.

Run it from any folder, after generate.py, with torch, transformers 5 and sentence-transformers 6 installed.
"""

import json
import shutil
from typing import Any

import generate
import tiny
import torch
import transformers

ENCODERS = generate.ROOT / "backends" / "transformer" / "testdata"
MODELS = generate.TESTDATA / "models"
END = 2
LONGEST = 140
# The two halves differ in every size that they can.
SIZES = {"encoder_ffn_dim": 12, "decoder_ffn_dim": 10, "decoder_attention_heads": 4, "decoder_layers": 3}


def save_encoder(name: str, **options: Any) -> None:
    """Saves a model with its logits for rows of ids, some of which have ends within them, or tokens after the last."""
    folder = ENCODERS / name
    shutil.rmtree(folder, ignore_errors=True)
    model = random_model(vocab_size=16, max_position_embeddings=LONGEST, **options)
    model.save_pretrained(folder)
    cases = []
    for length, ends in [(LONGEST, [-1]), (1, [0]), (5, [1, 2, 4]), (9, [3, 6])]:
        ids = torch.randint(16, (length,))
        ids[ids == END] = model.config.pad_token_id
        ids[ends] = END
        with torch.no_grad():
            logits = model(input_ids=ids[None]).logits[0].tolist()
        inputs = {"input_ids": ids.tolist(), "attention_mask": [1] * length}
        cases.append({"inputs": inputs, "outputs": tiny.rounded({"logits": logits})})
    (folder / "answers.json").write_text(json.dumps(cases) + "\n", encoding="utf-8")


def random_model(**options: Any) -> Any:
    model = tiny.random_model("bart", "sequence", **SIZES | options)
    del model.config.intermediate_size  # which is BERT's key
    return model


def save_pipeline(name: str, **options: Any) -> str:
    folder = MODELS / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for file in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(MODELS / "roberta-qa" / file, folder)
    size = len(transformers.AutoTokenizer.from_pretrained(MODELS / "roberta-qa"))
    labels = ["contradiction", "neutral", "entailment"]
    classes = {"id2label": dict(enumerate(labels)), "label2id": {label: i for i, label in enumerate(labels)}}
    random_model(vocab_size=size, max_position_embeddings=96, **classes | options).save_pretrained(folder)
    return str(folder)


def write_classifier() -> None:
    folder = save_pipeline("bart-nli")
    classifier = transformers.pipeline("text-classification", folder)
    with_ends = [({"text": text}, classifier(text)[0]) for text in ["An end</s> and <pad> more", "</s></s>"]]
    generate.write_answers("bart-nli", generate.classify(folder) + with_ends)


if __name__ == "__main__":
    save_encoder("bart-sequence")
    odd = {"scale_embedding": True, "tie_word_embeddings": False, "decoder_start_token_id": 7}
    save_encoder("bart-untied", activation_function="relu", **odd)
    write_classifier()
