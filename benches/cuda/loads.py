"""loads.py SECONDS gemm|train|train-64...: prints the mean microseconds of a round of each."""

import sys
import time
from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]


def gemm() -> Callable[[], object]:
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    return lambda: matrix @ matrix


def train(sequences: int = 32) -> Callable[[], object]:
    with torch.device("cuda"):
        layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
        model = torch.nn.TransformerEncoder(layer, 6).bfloat16()
        batch = torch.randn(sequences, 512, 1024, dtype=torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


def measure(run: Callable[[], object], seconds: float) -> float:
    def run_batch() -> int:
        for _ in range(5):
            run()
        torch.cuda.synchronize()
        return 5

    run_batch()
    start, rounds = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        rounds += run_batch()
    return (time.perf_counter() - start) * 1e6 / rounds


LOADS: dict[str, Callable[[], Callable[[], object]]] = {
    "gemm": gemm,
    "train": train,
    # A slow host cannot launch `train` as fast as the GPU runs it. This keeps the GPU the limit.
    "train-64": lambda: train(64),
}
for name in sys.argv[2:]:
    print(measure(LOADS[name](), float(sys.argv[1])))
