"""A small Llama in plain PyTorch, written as torchtitan writes it, for one tensor-parallel rank.

It only ever runs on fake tensors, so what matters is what it allocates and sends. Tensor parallelism is
written with PyTorch's functional collectives, and the loss leaves out its per-token sums over the ranks.
"""

from math import ceil

import torch
import torch.distributed._functional_collectives as collectives
from torch import nn
from torch.nn import functional


class FusedNorm(torch.autograd.Function):
    """Saves what CUDA's RMSNorm kernel does. The CPU's is separate operators, and saves more."""

    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x, scale, x.new_empty(x.shape[:-1], dtype=torch.float32))
        return torch.empty_like(x)

    @staticmethod
    def backward(ctx, _):
        x, scale, _ = ctx.saved_tensors
        return torch.empty_like(x), torch.empty_like(scale)


class ChunkedLoss(torch.autograd.Function):
    """Takes each chunk's gradients while it has that chunk's logits, as Liger's fused loss does."""

    @staticmethod
    def forward(ctx, x, weight, labels):
        chunk = 1 << (ceil(len(x) / ceil(weight.shape[0] / weight.shape[1])) - 1).bit_length()
        x_grad, weight_grad = torch.empty_like(x), torch.zeros_like(weight)
        for rows, rows_grad, targets in zip(
            *(each.split(chunk) for each in (x, x_grad, labels)), strict=True
        ):
            with torch.enable_grad():
                logits = (rows.detach() @ weight.detach().T).requires_grad_()
                (grad,) = torch.autograd.grad(functional.cross_entropy(logits.float(), targets), logits)
            rows_grad.copy_(grad @ weight)
            weight_grad.addmm_(grad.T, rows)
            del logits, grad
        ctx.grads = x_grad, weight_grad
        return x.new_zeros(())

    @staticmethod
    def backward(ctx, _):
        return *vars(ctx).pop("grads"), None


def _weight(*shape):
    return nn.Parameter(torch.empty(shape))


class Split(nn.Module):
    """A module whose residual stream is [tokens of this rank, hidden]."""

    def __init__(self, tensor_mesh):
        super().__init__()
        self.ranks, self.group = tensor_mesh.size(), tensor_mesh.get_group()

    def gather(self, x):
        if self.ranks == 1:
            return x
        return collectives.wait_tensor(collectives.all_gather_single(x, 0, self.group))

    def scatter(self, x):
        if self.ranks == 1:
            return x
        return collectives.wait_tensor(collectives.reduce_scatter_single(x, "sum", 0, self.group))


class Embedding(Split):
    def __init__(self, model, tensor_mesh):
        super().__init__(tensor_mesh)
        self.table = _weight(model.vocab // self.ranks, model.hidden)

    def forward(self, tokens):
        return self.scatter(functional.embedding(tokens, self.table)).clone().requires_grad_()


class Block(Split):
    def __init__(self, model, tensor_mesh, seq_len):
        super().__init__(tensor_mesh)
        self.seq_len, self.head_dim, hidden = seq_len, model.qk_dim, model.hidden
        q, kv = (heads * model.qk_dim // self.ranks for heads in (model.heads, model.query_groups))
        ffn = model.ffn_hidden // self.ranks
        shapes = (
            (q, hidden),
            (kv, hidden),
            (kv, hidden),
            (hidden, q),
            (ffn, hidden),
            (ffn, hidden),
            (hidden, ffn),
        )
        self.matrices = nn.ParameterList(_weight(*shape) for shape in shapes)
        self.scales = nn.ParameterList(_weight(hidden) for _ in range(2))

    def forward(self, x, *adapters):
        def project(index, x):
            y = functional.linear(x, self.matrices[index])
            return y + x @ adapters[2 * index] @ adapters[2 * index + 1] if adapters else y

        def heads(x):
            return x.view(len(x) // self.seq_len, self.seq_len, -1, self.head_dim).transpose(1, 2)

        def attend(x):
            q, k, v = (heads(project(index, x)) for index in range(3))
            q, k = q * 2, k * 2  # the rotation makes new tensors, and saves only its table
            y = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
            return project(3, y.transpose(1, 2).reshape(len(x), -1))

        def feed_forward(x):
            return project(6, functional.silu(project(4, x)) * project(5, x))

        for part, scale in zip((attend, feed_forward), self.scales, strict=True):
            x = x + self.scatter(part(self.gather(FusedNorm.apply(x, scale))))
        return x


class Adapted(nn.Module):
    """A frozen block with LoRA's two thin matrices beside each of its own."""

    def __init__(self, block, matrices, rank):
        super().__init__()
        self.block = block
        shapes = [shape for n, k in (each.shape for each in matrices) for shape in ((k, rank), (rank, n))]
        self.adapters = nn.ParameterList(_weight(*shape) for shape in shapes)

    def forward(self, x):
        return self.block(x, *self.adapters)


class Head(Split):
    """Returns the logits, or under a chunked loss the loss."""

    def __init__(self, model, tensor_mesh, is_chunked):
        super().__init__(tensor_mesh)
        self.scale, self.matrix = _weight(model.hidden), _weight(model.vocab // self.ranks, model.hidden)
        self.is_chunked = is_chunked

    def forward(self, x, labels):
        x = self.gather(FusedNorm.apply(x, self.scale))
        return (
            ChunkedLoss.apply(x, self.matrix, labels)
            if self.is_chunked
            else functional.linear(x, self.matrix)
        )


class Llama(nn.Module):
    def __init__(self, embedding, blocks, head):
        super().__init__()
        self.embedding, self.blocks, self.head = embedding, nn.Sequential(*blocks), head

    def forward(self, tokens):
        output = self.head(self.blocks(self.embedding(tokens)), tokens)
        return output if self.head.is_chunked else functional.cross_entropy(output.float(), tokens)
