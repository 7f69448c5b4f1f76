"""What tutti should reach against Python servers and bare runtimes, at its default settings."""

from pathlib import Path

PEER = "faster peer"
RUNTIME, OPENVINO = "bare runtime", "bare OpenVINO"
HAS_VNNI = "avx512_vnni" in Path("/proc/cpuinfo").read_text().split()

# By race and rival, the least that tutti's rate should be of that rival's.
WITH_VNNI = {
    "online": {PEER: 2.2, OPENVINO: 1.1},
    "bulk": {PEER: 2.0, OPENVINO: 1.1},
    "single": {PEER: 1.8},
}
WITH_AVX2 = {
    "online": {RUNTIME: 1.35},
    "bulk": {RUNTIME: 1.35},
    "single": {PEER: 1.3},
}
WITH_EITHER = {
    "light": {PEER: 2.8},
    "cached": {PEER: 2.0},
}
RATES = WITH_EITHER | (WITH_VNNI if HAS_VNNI else WITH_AVX2)

# The least that tutti run should be of model2vec, both from a file to a file.
STATIC = 2.0

# The most that tutti's memory and start should be of Triton's.
MEMORY, START = 0.35, 0.2


def print_at_least(what: str, found: float, target: float) -> None:
    print(f"{what}: {found:.2f}, target at least {target}: {'met' if found >= target else 'MISSED'}", flush=True)


def print_at_most(what: str, found: float, target: float) -> None:
    print(f"{what}: {found:.2f}, target at most {target}: {'met' if found <= target else 'MISSED'}", flush=True)
