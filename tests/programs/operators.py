"""Runs PyTorch's operators as NVTX ranges, and three calls of NCCL with one rank."""

import torch
import torch.distributed as distributed

matrix = torch.randn(4096, 4096, device="cuda")
with torch.autograd.profiler.emit_nvtx():
    for _ in range(5):
        torch.relu(torch.mm(matrix, matrix))

distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
gathered = torch.empty_like(matrix)
for _ in range(3):
    distributed.all_gather_into_tensor(gathered, matrix)
torch.cuda.synchronize()
distributed.destroy_process_group()
