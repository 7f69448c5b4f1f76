"""Finds the settings at which CTranslate2 is fastest on this machine, for one load."""

import contextlib
import time
from dataclasses import dataclass, replace
from pathlib import Path

import jobs
import lab

TRIALS = 2
TRIAL_TOKENS = 24
HAS_AVX512 = "avx512bw" in Path("/proc/cpuinfo").read_text().split()


@dataclass(frozen=True)
class Settings:
    """The defaults are CTranslate2's own, on every core."""

    workers: int = 1  # inter_threads
    threads: int = lab.CORES  # intra_threads
    mkl: bool = "GenuineIntel" in Path("/proc/cpuinfo").read_text()  # for products, in place of oneDNN
    avx512: bool = False  # for its own kernels, in place of AVX2

    def __str__(self) -> str:
        return f"{self.workers}x{self.threads} threads, {'MKL' if self.mkl else 'oneDNN'}{', AVX-512' * self.avx512}"


@dataclass(frozen=True)
class Model:
    folder: str  # as ctranslate2_convert.py writes it
    compute_type: str

    def start(self, settings: Settings) -> contextlib.AbstractContextManager[jobs.Entrant]:
        arguments = [self.folder, self.compute_type, str(settings.workers), str(settings.threads)]
        env = {"CT2_USE_MKL": str(int(settings.mkl))}
        if settings.avx512:
            env["CT2_FORCE_CPU_ISA"] = "AVX512"
        return jobs.peer("ctranslate2_peer.py", arguments, env)


def fastest(model: Model, candidates: list[Settings], batch: list[str]) -> Settings:
    """The candidates take turns, and each is judged by its quickest."""
    seconds: dict[Settings, list[float]] = {settings: [] for settings in candidates}
    with contextlib.ExitStack() as stack:
        running = {settings: stack.enter_context(model.start(settings)) for settings in candidates}
        for run in running.values():
            run(batch[:1], 1, 2)
        for _ in range(TRIALS):
            for settings, run in running.items():
                time.sleep(0.05)  # the threads of the candidate before may still spin
                seconds[settings].append(run(batch, len(batch), TRIAL_TOKENS)[1])
    return min(candidates, key=lambda settings: min(seconds[settings]))


def tune(model: Model, batch: list[str]) -> Settings:
    """Chooses the kernels first, and then how workers divide the cores."""
    best = Settings()
    best = fastest(model, [best, replace(best, mkl=not best.mkl)], batch)
    if HAS_AVX512:
        best = fastest(model, [best, replace(best, avx512=True)], batch)
    halvings = [lab.CORES >> i for i in range(lab.CORES.bit_length())]
    divisions = [replace(best, workers=min(len(batch), lab.CORES // threads), threads=threads) for threads in halvings]
    return fastest(model, divisions, batch)
