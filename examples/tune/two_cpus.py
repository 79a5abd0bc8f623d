#!/usr/bin/env python3
"""A launcher for `shardsweep tune` that needs no cluster: it trains a small model on two CPU processes.

It is given a run's folder. It takes the model and the batch from job.yaml there, and from result.json the
micro-batch, the ZeRO stage (0 is DDP, and 2 and 3 are FSDP) and the recomputation. It needs torch.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
import yaml
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard
from torch.utils.checkpoint import checkpoint

STEPS = 8


class Model(nn.Module):
    def __init__(self, sizes: dict[str, int], recomputes: bool) -> None:
        super().__init__()
        self.recomputes = recomputes
        self.embedding = nn.Embedding(sizes["vocab"], sizes["hidden"])
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                sizes["hidden"], sizes["heads"], sizes["ffn_hidden"], 0, batch_first=True
            )
            for _ in range(sizes["layers"])
        )
        self.head = nn.Linear(sizes["hidden"], sizes["vocab"], bias=False)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """Return the loss of predicting each next token."""
        hidden = self.embedding(tokens[:, :-1])
        mask = nn.Transformer.generate_square_subsequent_mask(hidden.shape[1])
        for layer in self.layers:
            hidden = (
                checkpoint(layer, hidden, mask, use_reentrant=False)
                if self.recomputes
                else layer(hidden, mask)
            )
        return nn.functional.cross_entropy(self.head(hidden).flatten(0, 1), tokens[:, 1:].flatten())


def train(rank: int, job: dict, result: dict, meeting_file: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    distributed.init_process_group("gloo", f"file://{meeting_file}", rank=rank, world_size=job["devices"])
    layout, sizes = result["parallelism"], job["model"]
    model = Model(sizes, recomputes=layout["recompute"] == "full")
    if layout["zero"]:
        for module in (*model.layers, model):
            fully_shard(module, reshard_after_forward=layout["zero"] == 3)
    else:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters())
    torch.manual_seed(rank)
    for step in range(1, STEPS + 1):
        start_s = time.perf_counter()
        for _ in range(result["microbatches"]):
            loss = model(torch.randint(sizes["vocab"], (layout["micro_batch"], job["train"]["seq_len"] + 1)))
            (loss / result["microbatches"]).backward()
        optimizer.step()
        optimizer.zero_grad()
        if rank == 0:
            print(f"step {step}: {time.perf_counter() - start_s:.4f} s, loss {loss.item():.3f}", flush=True)
    distributed.destroy_process_group()


def main(folder: Path) -> None:
    job = yaml.safe_load((folder / "job.yaml").read_text(encoding="utf-8"))
    result = json.loads((folder / "result.json").read_text(encoding="utf-8"))
    if job["devices"] != 2 or result["parallelism"]["dp"] != 2 or result["params"] > 1e8:
        sys.exit("this launcher trains a small model on two data-parallel ranks: use experiment=two_cpus")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.start_processes(
            train, (job, result, f"{scratch}/meeting"), 2, start_method="fork"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
