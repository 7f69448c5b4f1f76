"""Answers the jobs on standard input with the Rust library. oracle_test.go has the shapes of both."""

import json
import os
import sys
import zlib
from array import array
from itertools import chain

os.environ["TOKENIZERS_PARALLELISM"] = "false"

from tokenizers import Tokenizer


def fields(e):
    return {
        "IDs": e.ids,
        "TypeIDs": e.type_ids,
        "SequenceIDs": [
            -1 if s is None or special else s for s, special in zip(e.sequence_ids, e.special_tokens_mask, strict=True)
        ],
        "WordIDs": [-1 if w is None else w for w in e.word_ids],
        "Offsets": list(chain.from_iterable(e.offsets)),
    }


def answer(tokenizer, query):
    if query["IDs"] is not None:
        return {"Text": tokenizer.decode(query["IDs"], query["SkipSpecial"])}
    tokenizer.no_truncation()
    if query["MaxLength"]:
        strategy = ["longest_first", "only_first", "only_second"][query["Cut"]]
        direction = "left" if query["KeepEnd"] else "right"
        tokenizer.enable_truncation(query["MaxLength"], stride=query["Overlap"], strategy=strategy, direction=direction)
    tokenizer.encode_special_tokens = query["SplitSpecialTokens"]
    if query["Digest"]:
        ids = tokenizer.encode_batch_fast(query["Texts"])[0].ids
        return {"Digest": zlib.crc32(array("i", ids))}
    e = tokenizer.encode(*query["Texts"], add_special_tokens=not query["NoSpecialTokens"])
    windows = [e, *e.overflowing] if query["Windows"] else [e]
    return {"Encodings": [fields(w) for w in windows], "Text": tokenizer.decode(e.ids, query["SkipSpecial"])}


def attempt(tokenizer, query):
    try:
        return answer(tokenizer, query)
    except Exception as error:
        return {"Error": str(error)}
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        return {"Panicked": True}


for job in json.load(sys.stdin.buffer):
    tokenizer = Tokenizer.from_str(job["JSON"]) if job["JSON"] else Tokenizer.from_file(job["Path"])
    tokenizer.no_padding()
    print(json.dumps([attempt(tokenizer, query) for query in job["Queries"]]))
