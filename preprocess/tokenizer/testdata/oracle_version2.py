"""Saves each job's tokenizer with release 1 of the Rust library, and answers its queries from the saved file.

version2_test.go has the shapes of both. That release gives no offsets and no windows.
"""

import json
import sys
import zlib
from array import array
from pathlib import Path

sys.path.insert(0, str(Path(sys.prefix) / "tokenizers-1"))

from tokenizers import Tokenizer, Truncation


def answer(tokenizer, query):
    if query["IDs"] is not None:
        return {"Text": tokenizer.decode(query["IDs"], query["SkipSpecial"])}
    truncation = None
    if query["MaxLength"]:
        strategy = ["longest_first", "only_first", "only_second"][query["Cut"]]
        direction = "left" if query["KeepEnd"] else "right"
        truncation = Truncation(query["MaxLength"], strategy=strategy, direction=direction)
    texts = query["Texts"]
    e = tokenizer.encode(
        texts if len(texts) == 2 else texts[0],
        add_special_tokens=not query["NoSpecialTokens"],
        encode_special_tokens=query["SplitSpecialTokens"],
        padding=None,
        truncation=truncation,
    )
    if query["Digest"]:
        return {"Digest": zlib.crc32(array("i", e.ids))}
    return {"Encodings": [{"IDs": e.ids, "TypeIDs": e.type_ids}], "Text": tokenizer.decode(e.ids, query["SkipSpecial"])}


def attempt(tokenizer, query):
    try:
        return answer(tokenizer, query)
    except Exception as error:
        return {"Error": str(error)}
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        return {"Panicked": True}


def reply(job):
    try:
        saved = Tokenizer.from_str(job["JSON"] or Path(job["Path"]).read_text()).to_str()
        tokenizer = Tokenizer.from_str(saved).compile()
    except Exception as error:
        return {"Refusal": str(error)}
    return {"Saved": saved, "Answers": [attempt(tokenizer, query) for query in job["Queries"] or []]}


for job in json.load(sys.stdin.buffer):
    print(json.dumps(reply(job)))
