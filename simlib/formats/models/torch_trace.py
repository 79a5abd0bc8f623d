"""One training step of a torch module, traced on the meta device, where nothing is computed or stored."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from simlib.spec.errors import InputError
from simlib.spec.model import MAX_LAYERS
from simlib.spec.operations import Attention, Gemm, Kernel, Stream
from simlib.workloads.traced import TracedBlock

Factory = Callable[[int, int], tuple[torch.nn.Module, Any]]

ATTEND = functional.scaled_dot_product_attention
aten = torch.ops.aten
PRODUCTS = (aten.mm, aten.addmm, aten.bmm, aten.baddbmm)
LOOKUPS = (aten.embedding, aten.index, aten.index_select, aten.gather)
FREE = (aten._unsafe_view, aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided)
MAX_OPERATIONS = 10**6


@dataclass
class _Segment:
    forward: list[Kernel] = field(default_factory=list)
    input_grad: list[Kernel] = field(default_factory=list)
    weight_grad: list[Kernel] = field(default_factory=list)
    weights: dict[int, torch.Tensor] = field(default_factory=dict)
    saved_bytes: int = 0
    output_bytes: int = 0


class _Recorder(TorchDispatchMode):
    """Books each operator under the block that is running: the first, one of the list's, or the last."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.weights = {_storage(weight): weight for weight in module.parameters()}
        self.segments, self.in_backward, self.operations = [_Segment()], False, 0
        self.current = self.segments[0]
        self._saved: dict[int, torch.Tensor] = {}

    def enter_block(self, *_: object) -> None:
        if self.current is self.segments[0] or self.current.output_bytes:
            self.segments.append(_Segment())
        self.current = self.segments[-1]

    def leave_block(self, _block: object, inputs: Any, outputs: Any) -> None:
        """A block's backward pass begins when its output's gradient is ready."""
        segment = self.current
        segment.output_bytes = max(1, sum(map(_bytes, _tensors(outputs))))
        hooks = [(outputs, segment)] + [(inputs, self.segments[0])] * (segment is self.segments[1])
        for tensors, owner in hooks:
            for tensor in [tensor for tensor in _tensors(tensors) if tensor.requires_grad][:1]:
                tensor.register_hook(lambda _, owner=owner: setattr(self, "current", owner))  # type: ignore[no-untyped-call]
        self.enter_block()

    def save(self, tensor: torch.Tensor) -> torch.Tensor:
        if _storage(tensor) not in self.weights and _storage(tensor) not in self._saved:
            self._saved[_storage(tensor)] = tensor
            self.current.saved_bytes += tensor.untyped_storage().nbytes()
        return tensor

    def book(self, kernel: Kernel, for_weights: bool = False) -> None:
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            raise InputError(f"model.factory: a step may have {MAX_OPERATIONS:,} operators")
        backward = self.current.weight_grad if for_weights else self.current.input_grad
        (backward if self.in_backward else self.current.forward).append(kernel)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **kwargs or {})
        inputs, outputs, kind = _tensors((args, kwargs)), _tensors(result), operator.overloadpacket
        weights = {key: self.weights[key] for key in map(_storage, inputs) if key in self.weights}
        if not self.in_backward:
            self.current.weights |= weights
        if kind in PRODUCTS:
            *batch, m, k = inputs[-2].shape
            gemm = Gemm(m, inputs[-1].shape[-1], k, batch=math.prod(batch))
            shapes = {frozenset(weight.shape) for weight in self.current.weights.values()}
            self.book(gemm, for_weights=not weights and not batch and frozenset(outputs[0].shape) in shapes)
        elif kind is aten.convolution:
            self.book(_convolution(outputs[0], args[1]))
        elif kind is aten.convolution_backward:
            m, n, k, *_ = _convolution(args[0], args[2])
            for wanted, gemm, for_weights in zip(
                args[-1], (Gemm(m, k, n), Gemm(k, n, m)), (False, True), strict=False
            ):
                if wanted:
                    self.book(gemm, for_weights)
        elif outputs and not operator.is_view and kind not in FREE:
            self.book(Stream(sum(map(_bytes, outputs * 2 if kind in LOOKUPS else inputs + outputs))))
        return result


class _FusedAttention(TorchFunctionMode):
    """On the meta device torch spells attention out, where a real device runs one fused kernel."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.multi_head_attention_forward:  # this mode is off while that runs
            with patch.object(functional, "scaled_dot_product_attention", self._attend):
                return function(*args, **kwargs or {})
        return (self._attend if function is ATTEND else function)(*args, **kwargs or {})

    def _attend(self, *args: Any, **kwargs: Any) -> Any:
        named = dict(
            zip(("query", "key", "value", "attn_mask", "dropout_p", "is_causal"), args, strict=False)
        )
        named |= kwargs
        query, key, value = named["query"], named["key"], named["value"]
        if query.dim() != 4 or query.shape[2] != key.shape[2]:
            return ATTEND(*args, **kwargs)
        batch, heads, seq_len, qk_dim = query.shape
        kernel = Attention(
            batch, seq_len, heads, key.shape[1], qk_dim, value.shape[3], bool(named.get("is_causal"))
        )
        return _Flash.apply(query, key, value, kernel, self._recorder)  # type: ignore[no-untyped-call]


class _Flash(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        kernel: Attention,
        recorder: _Recorder,
    ) -> torch.Tensor:
        recorder.book(kernel)
        rows = kernel.batch, kernel.seq_len, kernel.heads
        output = query.new_empty((*rows, kernel.v_dim)).transpose(1, 2)
        context.save_for_backward(query, key, value, output, query.new_empty(rows, dtype=torch.float32))
        context.book = lambda: recorder.book(kernel._replace(backward=True))
        return output

    @staticmethod
    def backward(context: Any, *_: torch.Tensor) -> tuple[Any, ...]:
        context.book()
        return *map(torch.empty_like, context.saved_tensors[:3]), None, None


def trace_step(factory: Factory, micro_batch: int, seq_len: int) -> tuple[TracedBlock, ...]:
    """Return what comes before the module's list of blocks, each of those, and what comes after."""
    with torch.device("meta"):
        module, inputs = factory(micro_batch, seq_len)
    module = module.to("meta", torch.bfloat16).train()
    inputs = tree_map_only(
        torch.Tensor, lambda t: t.to("meta", torch.bfloat16 if t.is_floating_point() else None), inputs
    )
    if not all(weight.requires_grad for weight in module.parameters()):
        warnings.warn(
            "frozen weights are charged gradients and optimizer state like the others", stacklevel=1
        )
    recorder = _Recorder(module)
    for block in _blocks(module):
        block.register_forward_pre_hook(recorder.enter_block)
        block.register_forward_hook(recorder.leave_block)
    with recorder:
        with (
            torch.device("meta"),
            _FusedAttention(recorder),
            torch.autograd.graph.saved_tensors_hooks(recorder.save, lambda t: t),
        ):
            if isinstance(inputs, dict):
                output = module(**inputs)
            elif isinstance(inputs, tuple):
                output = module(*inputs)
            else:
                output = module(inputs)
        losses = [tensor for tensor in _tensors(output) if tensor.requires_grad]
        if not losses:
            raise InputError("model.factory: the module's output needs no gradient; have it return its loss")
        seed, recorder.in_backward = torch.empty_like(losses[0]), True
        torch.autograd.backward(losses[0], seed)
    return _finished(recorder)


def _blocks(module: torch.nn.Module) -> list[torch.nn.Module]:
    """Return the members of the list that holds the most parameters; without a list, the module itself."""
    lists = [
        part
        for part in module.modules()
        if isinstance(part, torch.nn.ModuleList | torch.nn.Sequential) and len(part)
    ]
    heaviest = max(
        lists, key=lambda part: sum(weight.numel() for weight in part.parameters()), default=[module]
    )
    if len(heaviest) > MAX_LAYERS:
        raise InputError(
            f"model.factory: the module has {len(heaviest)} blocks, and the limit is {MAX_LAYERS}"
        )
    return list(dict.fromkeys(heaviest))


def _finished(recorder: _Recorder) -> tuple[TracedBlock, ...]:
    """A parameter belongs to the first block that reads it, and one that nothing reads to the first block."""
    if len(recorder.segments) < 3:
        raise InputError("model.factory: the forward pass calls no member of the module's list of blocks")
    used = {key for segment in recorder.segments for key in segment.weights}
    recorder.segments[0].weights |= {
        key: weight for key, weight in recorder.weights.items() if key not in used
    }
    blocks: list[TracedBlock] = []
    owned: set[int] = set()
    for segment in recorder.segments:
        own = [weight.numel() for key, weight in segment.weights.items() if key not in owned]
        tied = sum(weight.numel() for key, weight in segment.weights.items() if key in owned)
        passes = tuple(segment.forward), tuple(segment.input_grad), tuple(segment.weight_grad)
        blocks.append(
            TracedBlock(
                *passes, sum(own), tied, max(own, default=0), segment.saved_bytes, segment.output_bytes
            )
        )
        owned |= segment.weights.keys()
    return tuple(blocks)


def _convolution(output: torch.Tensor, weight: torch.Tensor) -> Gemm:
    """Return a convolution as the implicit GEMM that libraries run."""
    return Gemm(output.numel() // weight.shape[0], weight.shape[0], weight[0].numel())


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _bytes(tensor: torch.Tensor) -> int:
    return min(tensor.numel() * tensor.element_size(), tensor.untyped_storage().nbytes())


def _storage(tensor: torch.Tensor) -> int:
    """Return what views of one tensor have in common. Meta tensors have no address."""
    return int(tensor.untyped_storage()._cdata)
