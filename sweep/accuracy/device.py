"""Timing kernels with torch on the local CUDA device, NPU or CPU."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from statistics import median
from typing import Any

import torch
from torch.nn.functional import linear, scaled_dot_product_attention

from simlib.spec.errors import InputError
from simlib.spec.fields import DTYPE_BYTES, GIB

Row = dict[str, object]

REPEATS = 3
MOST_CALLS = 200
HEAD_DIM = {"cpu": 64, "accelerator": 128}
# A layer's width, the tokens of a sequence, and the elements of a tensor that no cache holds.
WIDTHS = {"cpu": (128, 256, 512), "accelerator": (1024, 2048, 4096, 8192)}
SEQ_LENS = {"cpu": (64, 128, 256, 512), "accelerator": (256, 1024, 2048, 4096, 8192)}
ELEMENTS = {"cpu": 2**23, "accelerator": 2**28}
BURST_S = {"cpu": 0.004, "accelerator": 0.05}


class Device:
    """The device that torch would train on.

    A CPU works in float32, since most have no fast 16-bit product. Its tensors stand in for 16-bit ones, so
    that the constants predict a float32 step of the same shapes.
    """

    def __init__(self, kind: str | None = None) -> None:
        if kind in (None, "npu") and find_spec("torch_npu"):
            import_module("torch_npu")  # adds torch.npu
        present = [
            name for name in ("cuda", "npu") if hasattr(torch, name) and getattr(torch, name).is_available()
        ]
        if kind not in (None, "cpu", *present):
            raise InputError(f"device={kind}: torch finds none; choose from {', '.join([*present, 'cpu'])}")
        self.kind = kind or (*present, "cpu")[0]
        self._api: Any = getattr(torch, self.kind)
        self._class = "cpu" if self.kind == "cpu" else "accelerator"
        self.name: str = "CPU" if self.kind == "cpu" else self._api.get_device_name()
        has_bf16 = self.kind != "cuda" or self._api.is_bf16_supported(including_emulation=False)
        self._dtype = "bf16" if has_bf16 else "fp16"

    def facts(self) -> dict[str, Any]:
        """Return the keys of a hardware file that the device reports itself."""
        if self.kind == "cpu":
            return {"compute_units": torch.get_num_threads()}
        properties = self._api.get_device_properties(self._api.current_device())
        units = getattr(properties, "cube_core_num" if self.kind == "npu" else "multi_processor_count", None)
        return {"hbm_gib": round(properties.total_memory / GIB, 2)} | (
            {"compute_units": units} if units else {}
        )

    def time_gemms(self) -> Iterator[Row]:
        """Time a layer's products, from thin ones that memory bounds to those of a full micro-batch."""
        for width in WIDTHS[self._class]:
            for m in (16, width // 2, width + width // 4, 2 * width):
                for n, k in ((width, width), (4 * width, width), (width, 4 * width)):
                    time_us = self.time_us(partial(linear, self._random(m, k), self._random(n, k)))
                    yield {"dtype": self._dtype, "m": m, "n": n, "k": k, "time_us": time_us}

    def time_attention(self) -> Iterator[Row]:
        head_dim = HEAD_DIM[self._class]
        for seq_len in SEQ_LENS[self._class]:
            for batch, heads in ((1, 4), (2, 8)) if self.kind == "cpu" else ((1, 8), (2, 32)):
                q, k, v = (self._random(batch, heads, seq_len, head_dim).requires_grad_() for _ in range(3))
                forward = partial(scaled_dot_product_attention, q, k, v, is_causal=True)
                output = forward()
                backward = partial(torch.autograd.grad, output, (q, k, v), torch.randn_like(output), True)
                shape = {"batch": batch, "seq_len": seq_len, "heads": heads, "kv_heads": heads}
                row = {"dtype": self._dtype, **shape, "head_dim": head_dim, "causal": 1}
                yield row | {"pass": "fwd", "time_us": self.time_us(forward)}
                yield row | {"pass": "bwd", "time_us": self.time_us(backward)}

    def time_streams(self) -> Iterator[Row]:
        """Time the sum of two tensors into a third: tiny ones for the launch, large ones for the rate."""
        most = ELEMENTS[self._class]
        for elements in (2**8, 2**10, most // 4, most // 2, most):
            left, right, out = (self._random(elements) for _ in range(3))
            time_us = self.time_us(partial(torch.add, left, right, out=out))
            yield {"moved_bytes": 3 * elements * DTYPE_BYTES["bf16"], "time_us": time_us}

    def time_us(self, work: Callable[[], object]) -> float:
        """Return the median, over a few bursts, of one call's time among calls that run back to back."""
        work()  # the first call picks a kernel and allocates
        calls = min(MOST_CALLS, 1 + int(BURST_S[self._class] / max(self._burst_s(work, 1), 1e-7)))
        return round(median(self._burst_s(work, calls) for _ in range(REPEATS)) / calls * 1e6, 3)

    def _burst_s(self, work: Callable[[], object], calls: int) -> float:
        """A lone CPU thread is timed by its own clock, which other programs' load does not advance."""
        is_alone = self.kind == "cpu" and torch.get_num_threads() == 1
        clock = time.thread_time if is_alone else time.perf_counter
        self._api.synchronize()
        start_s = clock()
        for _ in range(calls):
            work()
        self._api.synchronize()
        return clock() - start_s

    def _random(self, *shape: int) -> torch.Tensor:
        """Zeros would draw less power, and so run at a higher clock than training does."""
        narrow = torch.bfloat16 if self._dtype == "bf16" else torch.float16
        return torch.randn(shape, device=self.kind, dtype=torch.float32 if self.kind == "cpu" else narrow)
