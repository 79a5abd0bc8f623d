"""Calibrating on this machine's CPU, against a real training step."""

import time
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

LAYERS, HIDDEN, FFN, HEADS, VOCAB, SEQ_LEN, BATCH = 2, 256, 768, 4, 1024, 256, 2
FACTOR = 2.5
"""Either way. The framework's constants remain those of GPUs, and the cores may be shared."""


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norms = torch.nn.ModuleList(torch.nn.RMSNorm(HIDDEN) for _ in range(2))
        shapes = (HIDDEN, 3 * HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, 2 * FFN), (FFN, HIDDEN)
        self.qkv, self.out, self.up, self.down = (torch.nn.Linear(*shape, bias=False) for shape in shapes)

    def forward(self, x):
        q, k, v = self.qkv(self.norms[0](x)).view(BATCH, SEQ_LEN, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, value = self.up(self.norms[1](x)).chunk(2, dim=-1)
        return x + self.down(torch.nn.functional.silu(gate) * value)


def measured_step_s():
    torch.manual_seed(0)
    blocks = (Block() for _ in range(LAYERS))
    head = torch.nn.RMSNorm(HIDDEN), torch.nn.Linear(HIDDEN, VOCAB, bias=False)
    model = torch.nn.Sequential(torch.nn.Embedding(VOCAB, HIDDEN), *blocks, *head)
    optimizer, tokens = torch.optim.AdamW(model.parameters()), torch.randint(VOCAB, (BATCH, SEQ_LEN))
    times_s = []
    for _ in range(4):
        start_s = time.thread_time()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()
        times_s.append(time.thread_time() - start_s)
    return min(times_s)


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_kernels_timed_on_the_cpu_predict_a_real_training_step(run_cli, one_thread):
    result = run_cli("calibrate", "on_device=true", "device=cpu", "name=here").result
    assert result["error_after_percent"] < result["error_before_percent"]

    tables = [path for path in result["files"] if path.endswith(".csv")]
    assert len(tables) == 3
    for path in tables:
        rows = run_cli("validate", f"table={path}", *result["overrides"]).result["rows"]
        assert len(rows) == len(Path(path).read_text().splitlines()) - 1
        assert all(row["time_us"] > 0 for row in rows)

    shape = {"layers": LAYERS, "hidden": HIDDEN, "ffn_hidden": FFN, "heads": HEADS, "vocab": VOCAB}
    job = ["model=llama2_7b", *(f"model.{key}={value}" for key, value in shape.items()), "framework=generic"]
    job += ["devices=1", f"train.seq_len={SEQ_LEN}", f"train.global_batch={BATCH}"]
    predicted = run_cli("simulate", *job, f"parallelism.micro_batch={BATCH}", *result["overrides"]).result
    predicted_s, measured_s = predicted["step_time_s"], measured_step_s()
    print(f"predicted {predicted_s:.3f} s, measured {measured_s:.3f} s")
    assert measured_s / FACTOR < predicted_s < measured_s * FACTOR
