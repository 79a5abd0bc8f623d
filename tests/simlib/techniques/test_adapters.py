import pytest

from simlib import InputError
from simlib.spec.fields import GIB
from tests.jobs import changed, job_of, run

LORA = job_of(devices=8, train__lora_rank=16, train__seq_len=2048)
FULL = changed(LORA, train__lora_rank=None)


@pytest.mark.parametrize(("targets", "params"), [("attention", 13_631_488), ("all", 41_943_040)])
def test_the_adapters_are_those_that_peft_counts_for_llama_3_8b(targets, params):
    result = run(changed(LORA, train__lora_targets=targets), kp2=2, pp=2)
    assert (result.trainable_params, result.params) == (params, run(FULL).trainable_params)


def test_only_adapters_have_gradients_optimizer_state_and_a_sync():
    lora, full = run(LORA), run(FULL)
    share = lora.trainable_params / full.params
    for part in ("gradients", "optimizer"):
        assert lora.memory_gib[part] == pytest.approx(share * full.memory_gib[part], rel=0.01)
    assert lora.breakdown_s["gradient_sync"] == pytest.approx(
        share * full.breakdown_s["gradient_sync"], rel=0.01
    )


def test_the_mfu_counts_two_passes_through_frozen_matrices():
    def flops(job):
        result = run(changed(job, train__seq_len=16))  # so short that attention is nothing
        return result.mfu * result.step_time_s

    assert flops(LORA) / flops(FULL) == pytest.approx(2 / 3, rel=0.01)
    assert run(LORA).step_time_s < 0.9 * run(FULL).step_time_s


def test_a_matrix_without_an_adapter_does_not_save_its_input():
    every, few = (run(changed(LORA, train__lora_targets=each)).memory_gib for each in ("all", "attention"))
    model = LORA.model
    mlp_inputs_gib = model.layers * 2048 * 2 * (model.hidden + model.ffn_hidden) / GIB
    assert every["activations"] - few["activations"] == pytest.approx(mlp_inputs_gib, rel=0.01)


@pytest.mark.parametrize(("dtype", "weight_bytes"), [("nf4", 0.516), ("fp8", 1), ("fp32", 4)])
def test_the_bodys_frozen_matrices_take_their_own_type_and_are_converted_in_each_pass(dtype, weight_bytes):
    usual, stored = run(LORA), run(changed(LORA, train__base_dtype=dtype))
    changing = usual.params - (dtype != "fp32") * 2 * LORA.model.vocab * LORA.model.hidden
    gained_gib = stored.memory_gib["weights"] - usual.memory_gib["weights"]
    assert gained_gib == pytest.approx(changing * (weight_bytes - 2) / GIB, rel=0.01)
    assert stored.step_time_s > usual.step_time_s


def test_zero_3_shards_and_gathers_frozen_weights():
    whole, sharded = run(LORA), run(LORA, zero=3)
    assert sharded.memory_gib["weights"] == pytest.approx(whole.memory_gib["weights"] / 8)
    assert sharded.breakdown_s["zero_comm"] > 0 == whole.breakdown_s["zero_comm"]


def test_frozen_tied_embeddings_are_not_summed_between_stages():
    tied, apart = (run(changed(LORA, model__tied_embeddings=each), pp=2) for each in (True, False))
    assert tied.breakdown_s["gradient_sync"] == pytest.approx(apart.breakdown_s["gradient_sync"])


def test_each_expert_has_its_own_adapters_on_its_own_devices():
    job = job_of("mixtral_8x7b", devices=8, train__lora_rank=8)
    model, attention = job.model, run(changed(job, train__lora_targets="attention")).trainable_params
    experts = model.layers * model.experts * 3 * 8 * (model.hidden + model.ffn_hidden)
    assert run(job).trainable_params == attention + experts
    assert run(job, ep=8).memory_gib["optimizer"] == pytest.approx(12 * (attention + experts / 8) / GIB)


@pytest.mark.parametrize(
    ("job", "mend"),
    [
        (changed(FULL, train__base_dtype="nf4"), "base_dtype=nf4 is for LoRA: set train.lora_rank"),
        (changed(FULL, train__lora_targets="attention"), "lora_targets=attention is for LoRA"),
        (job_of("dlrm_kaggle", train__lora_rank=4), "needs a transformer"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_mend(job, mend):
    with pytest.raises(InputError, match=mend):
        run(job)
