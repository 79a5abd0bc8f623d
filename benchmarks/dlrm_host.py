"""Measure what eager PyTorch's host spends on a DLRM step: ``model.operator_us`` and ``model.step_ms``.

Usage: python benchmarks/dlrm_host.py

The model has the Terabyte preset's layers, with tensors so small that the CPU's arithmetic takes no time.
What is left is Python, the dispatcher and autograd. A device's driver would add its launches to that.
"""

import time
from statistics import median

import torch
from torch import nn

import sweep
from simlib.spec.operations import Gemm, Overlap, Stream
from simlib.workloads import lower

WIDTH, BATCH, STEPS = 4, 2, 2000


def mlp(inputs: int, layers: int) -> nn.Module:
    pairs = ((nn.Linear(WIDTH if index else inputs, WIDTH), nn.ReLU()) for index in range(layers))
    return nn.Sequential(*(module for pair in pairs for module in pair))


def launches(operation: object) -> int:
    if isinstance(operation, Overlap):
        return sum(map(launches, operation.kernels))
    return operation.launches if isinstance(operation, Stream) else isinstance(operation, Gemm)


def main() -> None:
    torch.set_num_threads(1)
    job = sweep.load_job("model=dlrm_terabyte", "devices=1")
    layers = [layer for block, _ in lower(job, ends_together=True).runs for layer in block]
    operators = sum(
        launches(op) for each in layers for op in each.forward + each.input_grad + each.weight_grad
    )

    tables = len(job.model.table_sizes)
    rows, columns = torch.tril_indices(tables + 1, tables + 1, -1)
    bottom, top = mlp(WIDTH, len(job.model.bottom_mlp)), mlp(len(rows) + WIDTH, len(job.model.top_mlp))
    lookup = nn.Embedding(8, WIDTH)  # one fused lookup for all the tables, as in TorchRec
    optimizer = torch.optim.SGD(nn.ModuleList([bottom, top, lookup]).parameters(), lr=1e-6)
    batch = torch.rand(BATCH, WIDTH), torch.randint(8, (BATCH, tables)), torch.rand(BATCH, WIDTH)
    loader = iter(torch.utils.data.DataLoader([batch] * STEPS, batch_size=None))

    passes_s, others_s = [], []
    for _ in range(STEPS):
        start_s = time.process_time()
        features, indices, labels = next(loader)
        optimizer.zero_grad()
        loaded_s = time.process_time()
        dense = bottom(features)
        vectors = torch.cat([dense[:, None], lookup(indices)], dim=1)
        dots = torch.bmm(vectors, vectors.mT)[:, rows, columns]
        loss = nn.functional.binary_cross_entropy_with_logits(top(torch.cat([dense, dots], dim=1)), labels)
        loss.backward()
        passes_s.append(time.process_time() - loaded_s)
        optimizer.step()
        loss.item()
        others_s.append(time.process_time() - start_s - passes_s[-1])
    print(f"operator_us: {median(passes_s) / operators * 1e6:.1f}, over {operators} operators")
    print(f"step_ms: {median(others_s) * 1e3:.2f}")


if __name__ == "__main__":
    main()
