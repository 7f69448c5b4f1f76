"""Writes a model and its tokenizer in CTranslate2's form. The arguments are the model's name and a folder."""

import sys

import ctranslate2
import transformers


def main() -> None:
    name, folder = sys.argv[1:]
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    ctranslate2.converters.TransformersConverter(name).convert(folder, force=True)
    transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer.save(f"{folder}/tokenizer.json")


if __name__ == "__main__":
    main()
