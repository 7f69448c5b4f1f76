"""Writes what transformers answers with ViT: for models of a few kilobytes, and for a real one on photos.

Run it from any folder, with torch, transformers and Pillow installed. Its argument is the folder `data` of
scikit-image, which has the photos.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

ROOT = Path(__file__).resolve().parents[2]
MODEL = "google/vit-base-patch16-224"
PHOTOS = ["chelsea.png", "rocket.jpg", "camera.png"]  # colour, JPEG and grey


def rounded(values: torch.Tensor) -> Any:
    return values.double().round(decimals=5).tolist()


def save_tiny(name: str, head: Any, **options: Any) -> None:
    """Saves a model with random weights, and in answers.json its output for some inputs."""
    torch.manual_seed(0)
    config = transformers.ViTConfig(
        hidden_size=8, num_hidden_layers=2, num_attention_heads=2, intermediate_size=12, num_labels=3, **options
    )
    model = head(config).eval()
    for key, parameter in model.named_parameters():
        scales_a_norm = "norm" in key and key.endswith("weight")
        parameter.data.normal_(1 if scales_a_norm else 0, 0.2 if parameter.dim() == 1 else 0.5)
    folder = ROOT / "backends" / "transformer" / "testdata" / name
    shutil.rmtree(folder, ignore_errors=True)
    model.save_pretrained(folder)
    sides = [config.image_size] * 2 if isinstance(config.image_size, int) else config.image_size
    images = torch.randint(-8, 9, (3, config.num_channels, *sides)) / 8
    with torch.no_grad():
        key, output = next(iter(model(images).items()))
    rows = [
        {"row": {"pixel_values": x.tolist()}, "answer": {key: rounded(y)}} for x, y in zip(images, output, strict=True)
    ]
    (folder / "answers.json").write_text(json.dumps(rows) + "\n", encoding="utf-8")


def write_top_five(photos: Path) -> None:
    classifier = transformers.pipeline("image-classification", MODEL)
    lines = []
    for photo in PHOTOS:
        top = classifier(str(photos / photo), top_k=5)
        answer = {"label": [found["label"] for found in top], "score": [round(found["score"], 5) for found in top]}
        lines.append(json.dumps({"photo": photo, "answer": answer}) + "\n")
    (ROOT / "e2e" / "testdata" / "photos.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    save_tiny("vit-classifier", transformers.ViTForImageClassification, image_size=6, patch_size=2)
    save_tiny(
        "vit-embedding", transformers.ViTModel, image_size=[5, 9], patch_size=[2, 3], num_channels=1, qkv_bias=False
    )
    write_top_five(Path(sys.argv[1]))
