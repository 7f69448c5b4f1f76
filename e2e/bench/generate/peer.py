"""Generates with transformers or CTranslate2, with no server, for each JSON line that compare.py sends."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable

import ctranslate2
import torch
import transformers

CORES = len(os.sched_getaffinity(0))

Generate = Callable[[list[str], int], list[list[int]]]


def with_transformers(name: str) -> Generate:
    torch.set_num_threads(CORES)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)

    def generate(prompts: list[str], limit: int) -> list[list[int]]:
        with torch.inference_mode():
            rows = model.generate(**tokenizer(prompts, padding=True, return_tensors="pt"), max_new_tokens=limit)
        return [[token for token in row[1:] if token != tokenizer.pad_token_id] for row in rows.tolist()]

    return generate


def with_ctranslate2(name: str, precision: str) -> Generate:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(name).convert(folder, force=True)
        compute_type = {"fp32": "float32", "int8": "int8"}[precision]
        translator = ctranslate2.Translator(folder, device="cpu", compute_type=compute_type, intra_threads=CORES)

    def generate(prompts: list[str], limit: int) -> list[list[int]]:
        tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(prompts).input_ids]
        results = translator.translate_batch(tokens, beam_size=1, max_decoding_length=limit, return_end_token=True)
        return [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

    return generate


def main() -> None:
    peer, model, precision = sys.argv[1:]
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    generate = with_transformers(model) if peer == "transformers" else with_ctranslate2(model, precision)
    for line in sys.stdin:
        job = json.loads(line)
        prompts, rows = job["prompts"], job["rows"]
        start = time.perf_counter()
        ids = [row for i in range(0, len(prompts), rows) for row in generate(prompts[i : i + rows], job["limit"])]
        print(json.dumps({"ids": ids, "seconds": time.perf_counter() - start}), flush=True)


if __name__ == "__main__":
    main()
