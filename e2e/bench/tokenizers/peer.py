"""Does what main.go does, with the Rust library through its Python binding."""

import gc
import json
import sys
import time
import zlib
from array import array
from pathlib import Path
from typing import Any

import tokenizers

BATCH = 256


def main(tokenizer_path: str, texts_path: str) -> None:
    library: Any = tokenizers  # The linter knows the interface of the older version, which the tests use.
    library.set_max_threads(1)
    texts = json.loads(Path(texts_path).read_bytes())
    batches = [texts[i : i + BATCH] for i in range(0, len(texts), BATCH)]
    start = time.process_time()
    tokenizer = library.Tokenizer.from_file(tokenizer_path)
    tokenizer.padding = tokenizer.truncation = None
    compiled = tokenizer.compile()
    load = time.process_time() - start
    gc.disable()
    start = time.process_time()
    encoded = [compiled.encode_batch(batch) for batch in batches]
    seconds = time.process_time() - start
    digests = [zlib.crc32(array("i", encoding.ids)) for batch in encoded for encoding in batch]
    json.dump({"load": load, "seconds": seconds, "digests": digests}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
