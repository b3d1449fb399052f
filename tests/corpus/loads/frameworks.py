"""GPU work through PyTorch and JAX.

`frameworks.py decode|compiled|jax_scan|jax_reload|starved` prints a checksum and a step's time.
With `turns` after that, it runs for the seconds that each line of its input gives, and prints the
mean time of a step after each.
"""

import os
import sys
import time


def take_turns(step, steps, sync):
    # The CPUs of a virtual machine differ in speed, so all runs use the same one.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("TURN 0", flush=True)
    for line in sys.stdin:
        begin, done = time.perf_counter(), 0
        while time.perf_counter() - begin < float(line):
            for _ in range(1 + steps // 10):
                step()
                done += 1
            sync()
        print("TURN", (time.perf_counter() - begin) / done * 1e6, flush=True)


def finish(checksum, step, steps, sync):
    if sys.argv[2:] == ["turns"]:
        return take_turns(step, steps, sync)
    best = 1e9
    for _ in range(3):
        sync()
        begin = time.perf_counter()
        for _ in range(steps):
            step()
        sync()
        best = min(best, time.perf_counter() - begin)
    print(f"RESULT sum={checksum} step_us={best / steps * 1e6:.0f}", flush=True)


def decode():
    """Token-by-token generation: bound by launches."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=8,
        num_attention_heads=16,
        vocab_size=32000,
    )
    with torch.device("cuda"):
        model = transformers.LlamaForCausalLM(config).bfloat16().eval()
    prompt = torch.arange(32, device="cuda")[None]

    def step():
        return model.generate(
            prompt, max_new_tokens=32, min_new_tokens=32, do_sample=False, pad_token_id=0
        )

    finish(int(step().sum()), step, 4, torch.cuda.synchronize)


def compiled():
    """Triton kernels inside CUDA graphs."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = [m for _ in range(4) for m in (nn.Linear(1024, 1024), nn.GELU(), nn.LayerNorm(1024))]
    fast = torch.compile(nn.Sequential(*layers).cuda(), mode="reduce-overhead")
    x = torch.randn(256, 1024, device="cuda")
    with torch.no_grad():
        for _ in range(4):
            total = float(fast(x).abs().sum())
        finish(round(total), lambda: fast(x), 2000, torch.cuda.synchronize)


def scan_gradient():
    """The gradient of a scan, and its arguments."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import jax.numpy as jnp

    w = jax.random.normal(jax.random.key(0), (8, 1024, 1024)) / 32

    def loss(w, x):
        return jax.lax.scan(lambda h, m: (jnp.tanh(h @ m), None), x, w)[0].var()

    return jax.jit(jax.grad(loss)), w, jnp.ones((256, 1024))


def jax_scan():
    """XLA tunes its kernels at the first call."""
    gradient, w, x = scan_gradient()

    def step():
        return gradient(w, x).block_until_ready()

    finish(f"{float(abs(step()).sum()):.2g}", step, 300, lambda: None)


def jax_reload():
    """Loads the executable anew for each step, so its graphs with copy nodes are always fresh.

    That crashes within about 40 steps if CUPTI 13.0 is asked for peer-to-peer copies.
    """
    gradient, w, x = scan_gradient()
    from jax.experimental.serialize_executable import deserialize_and_load, serialize

    executable = serialize(gradient.lower(w, x).compile())

    def step():
        loaded = deserialize_and_load(*executable)
        loaded(w, x).block_until_ready()
        return loaded(w, x).block_until_ready()

    finish(f"{float(abs(step()).sum()):.2g}", step, 60, lambda: None)


def starved():
    """A training that waits for its data loader, and synchronises in each step."""
    import timm
    import torch

    torch.manual_seed(0)

    class Slow(torch.utils.data.Dataset):
        def __len__(self):
            return 64 * 600

        def __getitem__(self, i):
            augment_in_python = sum(k * k for k in range(40000))
            return torch.full((3, 224, 224), i % 7 / 7), (i + augment_in_python) % 10

    model = timm.create_model("resnet18", num_classes=10).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.001)
    batches = iter(torch.utils.data.DataLoader(Slow(), 64, num_workers=2))

    def step():
        x, y = next(batches)
        loss = torch.nn.functional.cross_entropy(model(x.cuda()), y.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    finish(f"{step():.2f}", step, 15, torch.cuda.synchronize)


if __name__ == "__main__":
    {load.__name__: load for load in (decode, compiled, jax_scan, jax_reload, starved)}[
        sys.argv[1]
    ]()
