"""Writes the answers of the zero-shot pipeline, for tiny NLI models and a published one.

Run it from any folder, after bart.py, with torch, transformers 5, sentence-transformers 6 and onnx installed.
"""

from pathlib import Path
from typing import Any

import bart
import deberta
import generate
import texts
import torch
import transformers

TOPICS = ["billing", "travel", "the weather", "東京 {} {0}", ""]
ROWS = [
    (texts.TEXTS[0], TOPICS),
    (texts.TEXTS[0], ["billing"]),
    ("Rain again.</s> Then [SEP] fog.", ["cooking", "the weather"]),
    # Only the text is cut, although the hypothesis is the longer of what is left.
    (texts.LONG, ["travel", texts.ENDING]),
]
PARAMETERS = {"multi_label": True, "hypothesis_template": "It is {{about}} {}!"}


def zero_shot(model: str, **parameters: Any) -> generate.Cases:
    classifier = transformers.pipeline("zero-shot-classification", model)
    cases: generate.Cases = []
    for text, labels in ROWS:
        ranked = classifier(text, labels, **parameters)
        scores = [ranked["scores"][ranked["labels"].index(label)] for label in labels]
        best = {"label": ranked["labels"][0], "score": ranked["scores"][0], "scores": scores}
        cases.append(({"text": text, "labels": labels}, best))
    return cases


def export(folder: Path) -> None:
    """Replaces a model's safetensors with an ONNX file."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, attn_implementation="eager", use_cache=False
    )
    inputs = {"input_ids": torch.tensor([[0, 9, 8, 2], [0, 7, 2, 1]])}
    inputs["attention_mask"] = (inputs["input_ids"] != 1).long()
    axes = {name: {0: "batch", 1: "tokens"} for name in inputs} | {"logits": {0: "batch"}}
    names = {"input_names": list(inputs), "output_names": ["logits"]}
    torch.onnx.export(model, (), folder / "model.onnx", kwargs=inputs, dynamic_axes=axes, dynamo=False, **names)
    (folder / "model.safetensors").unlink()


if __name__ == "__main__":
    models = {
        "bart-nli": str(deberta.MODELS / "bart-nli"),
        "bart-onnx": bart.save_pipeline("bart-onnx", num_hidden_layers=1, decoder_layers=1),
        "deberta-nli": deberta.save_pipeline("deberta-nli", "sequence", ["ENTAILMENT", "neutral", "contradiction"]),
        "deberta-binary": deberta.save_pipeline("deberta-binary", "sequence", ["entailment", "not_entailment"]),
    }
    for name, folder in models.items():
        generate.write_answers(f"{name}-zero-shot", zero_shot(folder))
        generate.write_answers(f"{name}-multi-label", zero_shot(folder, **PARAMETERS))
    generate.write_answers("bart-large-mnli-zero-shot", zero_shot("facebook/bart-large-mnli"))
    export(Path(models["bart-onnx"]))
