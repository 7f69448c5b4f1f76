"""Races tutti, through HTTP and in fp16, against sentence-transformers on the same card, which has no server."""

import contextlib
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

from sentence_transformers import SentenceTransformer

import answers
import inputs
import lab
from bench import Bench, ask, serve
from models import Model

SECONDS = 2.0  # of each of tutti's turns
LONG = 512


@contextlib.contextmanager
def utilization(bench: Bench, readings: list[float]) -> Iterator[None]:
    """Adds the share of the time in which the card ran a kernel, leaving out the first half second."""
    if bench.rehearses:
        yield
        return
    command = ["nvidia-smi", "--id=0", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=250"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            yield
        finally:
            watcher.terminate()
        readings += [float(line) for line in watcher.communicate()[0].split()[2:] if line.isdigit()]


def seconds_of(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def long_texts(model: Model, count: int) -> list[str]:
    """Each is just long enough to be cut, so that nobody tokenizes much that is dropped."""
    encoding = model.tokenizer(" ".join(inputs.texts()), add_special_tokens=False, return_offsets_mapping=True)
    whole, starts = " ".join(inputs.texts()), [start for start, _ in encoding.offset_mapping]
    step = (len(starts) - 2 * LONG) // count
    return [whole[starts[i * step] : starts[i * step + LONG + 8]] for i in range(count)]


def verdict(ratio: float, target: float) -> str:
    return f"{ratio:.2f} times, target {target}{'' if ratio >= target else ', MISSED'}"


class Race:
    def __init__(self, bench: Bench, server: lab.Server, peer: Any) -> None:
        self.bench, self.server, self.peer = bench, server, peer
        self.busy: list[float] = []

    def our_rate(self, texts: list[str], rows: int, callers: int) -> float:
        requests = [texts[at : at + rows] for at in range(0, max(1, len(texts) - rows + 1), rows)]
        with utilization(self.bench, self.busy):
            return self.server.load("embed", requests, min(callers, 2 * len(requests)), SECONDS)["rate"]

    def peer_rate(self, texts: list[str], batch_size: int) -> float:
        return len(texts) / seconds_of(lambda: self.peer.encode(texts, batch_size=batch_size))

    def card(self) -> str:
        readings, self.busy = self.busy, []
        return f"card {statistics.mean(readings):.0f}% busy" if readings else "no card"

    def bulk(self, texts: list[str], rows: int, batch_sizes: list[int], target: float) -> tuple[float, str]:
        got, want = ask(self.server, "embed", {"text": texts[:32]})["embedding"], self.peer.encode(texts[:32])
        answers.compare(got, list(want.astype(float)), answers.LIMITS["fp16"], "the embeddings")
        # The first turn at each size warms it up.
        best = max(batch_sizes, key=lambda size: max(self.peer_rate(texts, size) for _ in range(2)))
        self.our_rate(texts, rows, 32)
        self.busy = []
        turns = [(self.our_rate(texts, rows, 32), self.peer_rate(texts, best)) for _ in range(self.bench.rounds)]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        rates = f"{ours:.0f} texts a second against {theirs:.0f} in batches of {best}"
        return ours, f"{rates}: {verdict(ours / theirs, target)}; {self.card()}"

    def online(self, texts: list[str], bulk: float) -> str:
        self.our_rate(texts, 1, 256)  # which warms up its sizes of batch
        self.busy = []
        ours = statistics.median(self.our_rate(texts, 1, 256) for _ in range(self.bench.rounds))
        return f"{ours:.0f} texts a second against our bulk rate: {verdict(ours / bulk, 0.7)}; {self.card()}"

    def single(self, texts: list[str]) -> str:
        def peer_latency() -> float:
            return 1000 * statistics.median(seconds_of(lambda: self.peer.encode(text)) for text in texts)  # noqa: B023

        def our_latency() -> float:
            return self.server.load("embed", [[text] for text in texts], 1)["p50"]

        turns = [(our_latency(), peer_latency()) for _ in range(1 + self.bench.rounds)][1:]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        return f"{ours:.2f} ms against {theirs:.2f}: {verdict(theirs / ours, 2)}"


def race(bench: Bench, model: Model, short: bool, long: bool) -> Iterator[str]:
    peer = SentenceTransformer(str(model.folder), device=bench.torch_device).half()
    peer.max_seq_length = LONG
    texts = inputs.texts()[: 16 if bench.rehearses else None]
    with serve({"embed": model.ensemble({"device": bench.device, "precision": "fp16"}, {}, LONG)}) as server:
        entrants = Race(bench, server, peer)
        if short:
            rate, found = entrants.bulk(texts, 64, [128, 256, 512, 1024], 4)
            yield f"short texts in bulk: {found}"
            yield f"one text a request from 256 callers: {entrants.online(texts, rate)}"
            yield f"one text, one caller: {entrants.single(texts[:100])}"
        if long:
            found = entrants.bulk(long_texts(model, 2 if bench.rehearses else 1024), 8, [32, 64, 128, 256], 1.5)[1]
            yield f"{LONG} tokens: {found}"


def race_generate(bench: Bench, model: Model) -> Iterator[str]:
    """Here the peer is tutti on this host's cores, since device auto must take the faster."""
    tokens = 4 if bench.rehearses else 64
    prompts = [model.tokenizer(text).input_ids[:64] for text in inputs.texts()[:16]]
    devices = {"ours": bench.device, "cpu": "cpu"}
    ensembles = {k: answers.generator(model, {"device": v, "max_new_tokens": tokens}) for k, v in devices.items()}
    with serve(ensembles) as server:

        def rate(name: str, rows: int) -> float:
            start = time.perf_counter()
            ids = ask(server, name, {"input_ids": prompts[:rows]})["ids"]
            return sum(map(len, ids)) / (time.perf_counter() - start)

        for rows in (1, 16):
            turns = [(rate("ours", rows), rate("cpu", rows)) for _ in range(1 + bench.rounds)][1:]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            rates = f"{ours:.0f} tokens a second against {theirs:.0f} on the CPU"
            yield f"{rows} rows: {rates}: {verdict(ours / theirs, 1)}"
