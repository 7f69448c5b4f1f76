"""Generates with CTranslate2, with no server and with no PyTorch in its process."""

import argparse
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ctranslate2
import tokenizers

import jobs


def load(folder: str, compute_type: str, workers: int, threads: int) -> Any:
    """Loads on a thread that then ends, and takes with it the OpenMP threads that prepared the weights.

    If those stay, OpenMP counts more threads than cores. It then sleeps between operations, where it should spin.
    """
    settings = {"compute_type": compute_type, "inter_threads": workers, "intra_threads": threads}
    with ThreadPoolExecutor(1) as loader:
        return loader.submit(ctranslate2.Translator, folder, device="cpu", **settings).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="as ctranslate2_convert.py writes it")
    parser.add_argument("compute_type", choices=["float32", "int8"])
    parser.add_argument("workers", type=int, help="each takes an equal part of a batch")
    parser.add_argument("threads", type=int, help="for each worker")
    args = parser.parse_args()
    tokenizer = tokenizers.Tokenizer.from_file(f"{args.folder}/tokenizer.json")
    translator = load(args.folder, args.compute_type, args.workers, args.threads)

    def generate(prompts: list[str], limit: int) -> list[list[int]]:
        results = translator.translate_batch(
            [tokenizer.encode(prompt).tokens for prompt in prompts],
            max_batch_size=math.ceil(len(prompts) / args.workers),
            beam_size=1,
            max_decoding_length=limit,
            return_end_token=True,
        )
        return [[tokenizer.token_to_id(token) for token in result.hypotheses[0]] for result in results]

    jobs.serve(generate)


if __name__ == "__main__":
    main()
