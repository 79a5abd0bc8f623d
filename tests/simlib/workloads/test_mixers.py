"""Gated DeltaNet, Mamba-2, and sparse and chunked attention."""

import random

import pytest

from simlib import InputError
from simlib.compute import kernel_flops
from simlib.spec.mixers import mixer_named
from simlib.spec.operations import Attention, Exchange, Gemm
from simlib.workloads.split import Split
from simlib.workloads.transformer import totals
from tests.jobs import assert_floors_hold, changed, job_of, run, time_s

LATENT = {"kv_heads": None, "head_dim": 192, "v_head_dim": 128, "latent_rope_dim": 64}
LATENT |= {"latent_q_rank": 1536, "latent_kv_rank": 512}
SIZES = {
    "gated_delta_net": {},
    "mamba2": {},
    "sparse_attention": LATENT | {"heads": 128},
    "chunked_attention": {"attention_chunk": 2048},
}
SCANS = ("gated_delta_net", "mamba2")


def job_with(mixer, *others, framework="generic", **changes):
    sizes = {f"model__{key}": value for key, value in SIZES[mixer].items()}
    sizes |= {"model__layers": 4, "model__mixers": (mixer, *others)}
    return job_of(hardware="h100", framework=framework, **sizes | changes)


def layer_of(mixer, seq_len=8192, **split):
    job = job_with(mixer)
    return mixer_named(mixer).layer(job.model, Split(job.framework, "bf16", seq_len, **split))


def flops(operations):
    return sum(kernel_flops(each) for each in operations if isinstance(each, Gemm | Attention))


def traffic(layer):
    return [each.collective for each in layer.forward if isinstance(each, Exchange)]


@pytest.mark.parametrize("mixer", SIZES)
def test_the_floors_hold(mixer):
    assert_floors_hold(job_with(mixer, mixer, "attention", model__layers=6), 25)


@pytest.mark.parametrize("mixer", SIZES)
def test_results_say_that_they_are_unvalidated(mixer):
    assert mixer in run(job_with(mixer, "attention", framework="megatron")).unvalidated
    assert run(job_of(hardware="h100", framework="megatron")).unvalidated is None


@pytest.mark.parametrize("mixer", SIZES)
def test_lora_adapts_the_projections(mixer):
    job = job_with(mixer, train__lora_rank=8, train__lora_targets="attention")
    matrices = layer_of(mixer).matrices
    wanted = 4 * sum(8 * (each.parts * each.product.k + each.product.n) for each in matrices)
    assert run(job).trainable_params == wanted


@pytest.mark.parametrize("mixer", SCANS)
def test_a_scan_is_linear_in_the_sequence_and_splits_evenly(mixer):
    rng, whole = random.Random(0), layer_of(mixer)
    for _ in range(20):
        longer, batch, kp1, kp2 = rng.randint(1, 9), rng.randint(1, 3), rng.choice((1, 2)), rng.choice((1, 4))
        split = {"micro_batch": batch, "kp1": kp1, "kp2": kp2, "sequence_parallel": True}
        part = layer_of(mixer, 8192 * longer, document_len=rng.choice((None, 512)), **split)
        share = longer * batch / (kp1 * kp2)
        assert flops(part.forward) == pytest.approx(share * flops(whole.forward))
        # The generic stack also keeps the other ranks' rows of the gathered input.
        others_bytes = (kp2 - 1) * share * 8192 * job_with(mixer).model.hidden * 2
        assert part.saved_bytes == pytest.approx(share * whole.saved_bytes + others_bytes)
        assert part.params == pytest.approx(whole.params / kp2, rel=1e-4)


def test_a_scan_trades_tokens_for_heads_whatever_the_algorithm():
    there, back = traffic(layer_of("gated_delta_net", kp1=4))
    assert there == ("all_to_all", 2048 * (2 * 2048 + 2 * 4096 + 2 * 32) * 2)
    assert back == ("all_to_all", 2048 * 4096 * 2)
    job = job_with("gated_delta_net")
    assert time_s(job, kp1=4, cp_algo="ring") == time_s(job, kp1=4, cp_algo="ulysses")


def test_mamba_copies_its_groups_to_more_ranks():
    there, _ = traffic(layer_of("mamba2", kp1=16))
    assert there.size_bytes == 8192 * (2 * 8 * 64 + 2 * 128 + 8) * 2  # eight heads and one whole group


def test_recomputing_the_gated_norm_frees_its_output():
    job = job_with("gated_delta_net", framework__selective=("gated_norm",))
    kept, redone = (run(job, recompute=mode) for mode in ("none", "selective"))
    freed_gib = kept.memory_gib["activations"] - redone.memory_gib["activations"]
    assert freed_gib == pytest.approx(4 * 8192 * 4096 * 2 / 2**30)
    assert redone.step_time_s > kept.step_time_s


def test_chunks_cost_what_documents_of_their_length_do():
    packed = job_of(hardware="h100", model__layers=4, train__document_len=2048)
    assert time_s(job_with("chunked_attention")) == time_s(packed)
    shorter = job_with("chunked_attention", train__document_len=512)
    assert time_s(shorter) == time_s(changed(packed, train__document_len=512))
    whole = job_with("chunked_attention", model__attention_chunk=10**5)
    assert time_s(whole) == time_s(changed(packed, train__document_len=None))


def test_only_the_indexer_is_quadratic():
    def kernels(seq_len, **split):
        layer = layer_of("sparse_attention", seq_len, **split)
        return [kernel_flops(each) for each in layer.forward if isinstance(each, Attention)]

    index, sparse = kernels(2**17)
    assert index == 64 * 128 * 2**34
    assert sparse == 2 * 128 * (576 + 512) * (2**17 * 2048 - 2048**2 / 2)
    assert kernels(2**17, kp2=2) == [index, sparse / 2] == kernels(2**17, kp2=8)
    assert kernels(2**17, kp1=8) == [index / 8, sparse / 8]
    assert kernels(2**17, document_len=2**13)[0] == index / 16


def test_sparse_attention_gathers_only_latent_keys():
    sizes = [("all_gather", 8192 * width * 2) for width in (128, 576)]
    assert traffic(layer_of("sparse_attention", kp1=4)) == sizes


@pytest.mark.parametrize("heads", [16, 128])
def test_mfu_counts_neither_padding_nor_gradients_that_the_indexer_lacks(heads):
    job = job_with("sparse_attention", model__heads=heads, model__layers=1)
    sparse, dense = (
        totals(model, job.train, job.framework).flops_per_sequence
        for model in (job.model, changed(job.model, mixers=()))
    )
    every, picked = 8192**2 / 2, 8192 * 2048 - 2048**2 / 2
    attention = 3 * 2 * heads * (picked * (576 + 512) - every * (192 + 128))
    projections = 2 * 2 * 8192 * (1536 * 64 * 128 + 4096 * (128 + 64))
    assert sparse - dense == pytest.approx(attention + projections + 2 * 64 * 128 * (every + 2 * picked))


def test_rules_about_kv_heads_hold_only_where_a_layer_has_them():
    changes = {"framework": "megatron", "model__kv_heads": 2}
    knobs = {"kp1": 4, "cp_algo": "ulysses"}
    assert run(job_with("mamba2", **changes), **knobs).unlaunchable is None
    assert "2 kv_heads" in run(job_with("mamba2", "attention", **changes), **knobs).unlaunchable


@pytest.mark.parametrize(
    ("mixer", "changes", "knobs", "named"),
    [
        ("gated_delta_net", {"model__linear_key_heads": 4}, {"kp1": 4, "kp2": 2}, "4 linear_key_heads"),
        ("mamba2", {}, {"kp2": 16}, "8 mamba_groups"),
        ("mamba2", {"model__mamba_heads": 8}, {"kp1": 16}, "8 mamba_heads"),
        ("mamba2", {"model__mamba_heads": 24, "model__mamba_groups": 6}, {"kp1": 4}, "multiple of the 6"),
    ],
)
def test_a_split_that_does_not_divide_is_invalid(mixer, changes, knobs, named):
    assert named in run(job_with(mixer, **changes), **knobs).reason


@pytest.mark.parametrize(
    ("mixer", "key", "value"),
    [
        ("gated_delta_net", "linear_value_heads", 24),
        ("mamba2", "mamba_groups", 3),
        ("mamba2", "mamba_head_dim", 100),
        ("sparse_attention", "latent_kv_rank", None),
        ("sparse_attention", "qk_norm", True),
        ("chunked_attention", "attention_chunk", None),
    ],
)
def test_sizes_that_make_no_mixer_are_named(mixer, key, value):
    with pytest.raises(InputError, match=f"model.{key}"):
        run(job_with(mixer, **{f"model__{key}": value}))
