import runpy
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from simlib import Parallelism
from simlib.formats.models.torch_trace import trace_step
from simlib.step.totals import totals_of
from simlib.workloads import lower
from simlib.workloads.traced import TRACED_BATCHES, TracedModel
from tests.jobs import changed, job_of

EXAMPLE = Path(__file__).parents[4] / "examples/models/small_gpt.py"
TOKENS, HIDDEN, LAYERS = 48, 64, 3
build = partial(runpy.run_path(str(EXAMPLE))["build"], layers=LAYERS, hidden=HIDDEN, heads=4, vocab=500)


def job_from(factory):
    traces = (trace_step(factory, batch, TOKENS) for batch in TRACED_BATCHES)
    model = TracedModel(name="mine", blocks=tuple(zip(*traces, strict=True)))
    return changed(job_of(train__seq_len=TOKENS), model=model)


def counted_flops(factory, batch):
    module, inputs = factory(batch, TOKENS)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module(*inputs).sum().backward()
    return counter.get_total_flops(), sum(weight.numel() for weight in module.parameters())


def test_flops_and_parameters_agree_with_torch():
    flops, params = counted_flops(build, 5)
    masked = 5 * LAYERS * 3 * 2 * TOKENS**2 * HIDDEN  # torch also counts the half that the causal mask drops
    totals = totals_of(job_from(build))
    assert (5 * totals.flops_per_sequence, totals.params) == (flops - masked, params)


def test_convolutions_agree_with_torch():
    def convolutions(batch, width):
        blocks = [torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 3, groups=2)]
        return torch.nn.Sequential(*blocks), (torch.zeros(batch, 3, width, width),)

    first, second = 46 * 46 * 8 * 27, 44 * 44 * 8 * 36  # the first needs no input gradient
    assert totals_of(job_from(convolutions)).flops_per_sequence == 2 * (2 * first + 3 * second)


def test_saved_activations_agree_with_a_real_backward_pass():
    module, inputs = build(5, TOKENS)
    module.bfloat16()
    weights, saved = {weight.data_ptr() for weight in module.parameters()}, {}

    def save(tensor):
        storage = tensor.untyped_storage()
        saved[storage.data_ptr()] = 0 if storage.data_ptr() in weights else storage.nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(save, lambda tensor: tensor):
        module(*inputs).backward()
    lowered = lower(job_from(build).with_layout(Parallelism(micro_batch=5)), ends_together=True)
    ours = sum(layer.saved_bytes for layer in lowered.layers())
    assert ours == pytest.approx(sum(saved.values()), rel=0.01)


def test_like_blocks_form_one_run_with_their_own_passes():
    lowered = lower(job_from(build), ends_together=False)
    ((block,),), count = lowered.body, len(lowered.pattern)
    assert (count, len(block.weight_grad), lowered.tied_params) == (LAYERS, 4, 500 * HIDDEN)
    assert lowered.boundary_bytes == TOKENS * HIDDEN * 2


def test_a_search_covers_dp_zero_pp_and_recomputation(run_cli):
    job = (
        "model=torch",
        f"model.factory={EXAMPLE}:build",
        "devices=4",
        "train.global_batch=8",
        "hardware.hbm_gib=4.2",
    )
    found = run_cli("search", *job, "search=exhaustive").result
    assert {result["parallelism"]["pp"] for result in found["top"]} == {1, 2, 4}
    assert all(result["parallelism"]["kp1"] == result["parallelism"]["kp2"] == 1 for result in found["top"])
    assert run_cli("simulate", *found["best"]["overrides"]).result == found["best"]
    assert "takes no kp2" in run_cli("simulate", *job, "parallelism.tp=2").refusal()


def test_a_factory_that_fails_is_named(run_cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def build(batch, tokens):\n    raise RuntimeError('no weights here')\n"
    )
    assert "no weights here" in run_cli("simulate", "model=torch", "model.factory=mine.py:build").refusal()
    assert "FUNCTION" in run_cli("simulate", "model=torch", "model.factory=mine").refusal()


def test_torchs_own_layers_use_flash_attention_and_the_factory_may_print_and_import(run_cli, tmp_path):
    (tmp_path / "my_sizes.py").write_text("WIDTH = 64")
    (tmp_path / "mine.py").write_text(
        "import torch, my_sizes\n"
        "def build(batch, tokens):\n"
        "    print('building')\n"
        "    layer = torch.nn.TransformerEncoderLayer(my_sizes.WIDTH, 8, 128, batch_first=True)\n"
        "    return torch.nn.Sequential(layer), torch.zeros(batch, tokens, my_sizes.WIDTH)\n"
    )
    result = run_cli("simulate", "model=torch", "model.factory=mine.py:build", "train.seq_len=8192").result
    assert result["peak_memory_gib"] < 0.1  # the scores alone would take 1 GiB
