"""Holds the texts and the tokenizers of the checks. Run as a program, it fetches them, where there is a network."""

import json
import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

import lab

FOLDER = Path(__file__).resolve().parent / "inputs"
TOKENIZERS = {"bert": "google-bert/bert-base-uncased", "modernbert": "answerdotai/ModernBERT-base"}
TEXTS = 8192


def tokenizer(name: str) -> Path:
    """The folder of one of TOKENIZERS."""
    return FOLDER / name


def texts() -> list[str]:
    """Most are short, and a few are very long."""
    found: list[str] = json.loads((FOLDER / "texts.json").read_text(encoding="utf-8"))
    return found


def fetch() -> None:
    for name, repository in TOKENIZERS.items():
        tokenizer(name).mkdir(parents=True)
        for file in ("tokenizer.json", "tokenizer_config.json", "config.json"):
            shutil.copyfile(hf_hub_download(repository, file), tokenizer(name) / file)
    (FOLDER / "texts.json").write_text(json.dumps(lab.texts(1, TEXTS)), encoding="utf-8")


if __name__ == "__main__":
    fetch()
