"""Generates with transformers in fp32, with no server. The argument is the model's name."""

import os
import sys

import torch
import transformers

import jobs


def main() -> None:
    name = sys.argv[1]
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)

    def generate(prompts: list[str], limit: int) -> list[list[int]]:
        with torch.inference_mode():
            rows = model.generate(**tokenizer(prompts, padding=True, return_tensors="pt"), max_new_tokens=limit)
        return [[token for token in row[1:] if token != tokenizer.pad_token_id] for row in rows.tolist()]

    jobs.serve(generate)


if __name__ == "__main__":
    main()
