import warnings

import pytest

import simlib
import sweep

SMALL = (
    "--num-layers 4 --hidden-size 512 --num-attention-heads 8 --seq-length 512 --micro-batch-size 2 "
    "--global-batch-size 64 --vocab-size 32000 --bf16"
)
LLAMA_LOG = {
    "add_bias_linear": False,
    "bf16": True,
    "deepspeed": True,
    "ffn_hidden_size": 14336,
    "global_batch_size": 32,
    "hidden_size": 4096,
    "normalization": "rmsnorm",
    "num_attention_heads": 32,
    "num_experts": [1],
    "num_key_value_heads": 8,
    "num_layers": 32,
    "seq_length": 2048,
    "swiglu": True,
    "untie_embeddings_and_output_weights": True,
    "use_rotary_position_embeddings": True,
    "vocab_size": None,
    "zero_stage": 1.0,
}


@pytest.fixture
def load(tmp_path):
    def load(text, *words):
        (path := tmp_path / "run.sh").write_text(text)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            job = sweep.load_job(f"job={path}", "hardware=a100", *words)
        return job, [str(each.message).removeprefix(f"{path}") for each in caught]

    return load


def test_one_knob_leaves_the_scripts_others_which_a_search_may_still_change(load):
    job, _ = load(f"{SMALL} --use-distributed-optimizer", "parallelism.pp=2")
    layout = job.parallelism
    assert (layout.pp, layout.zero, layout.micro_batch, job.pinned) == (2, 1, 2, {"pp"})


def test_values_for_a_script_are_keys(load):
    text = f"TP=$(cat tp)\nmsrun --worker_num $1 a.py {SMALL} --tensor-model-parallel-size $TP"
    job, said = load(text, "script.TP=4", "script.1=16")
    assert (job.parallelism.kp2, job.devices, said) == (4, 16, [])


def test_costly_flags_come_before_unknown_ones_and_harmless_ones_pass(load):
    _, said = load(f"{SMALL} --lr 1e-4 --my-own --swap-attention --log-interval 1", "devices=8")
    assert [each.rpartition(": ")[2] for each in said] == ["--swap-attention", "--my-own"]


def test_a_log_of_megatron_deepspeed_with_facts_outside_its_block(load):
    rows = [f"  {name} ........ {value}" for name, value in LLAMA_LOG.items()]
    after = ["> padded vocab (size: 128256) with 0 dummy tokens", "  zero_optimization_stage ...... 3"]
    job, said = load("\n".join(["using world size: 8, data", *rows, "-- end of arguments --", *after]))
    assert (job.framework.name, job.devices, job.parallelism.zero, said) == ("megatron_deepspeed", 8, 3, [])
    assert simlib.simulate(job).params == 8_030_261_248


def test_deepspeeds_stages_need_not_divide_the_layers_and_its_config_gives_the_stage(load):
    config = 'Z=1\ncat <<E > ds.json\n{"zero_optimization": {"stage": $Z}}\nE\n'
    flags = "--pipeline-model-parallel-size 3 --deepspeed --deepspeed_config ds.json --checkpoint-activations"
    job, said = load(f"{config}deepspeed --num_nodes 2 --num_gpus 3 a.py {SMALL} {flags}")
    layout = job.parallelism
    assert (job.devices, layout.stages, layout.zero, layout.recompute, said) == (6, "even", 1, "full", [])


def test_deepspeeds_experts_are_in_every_second_layer(load):
    job, _ = load(f"{SMALL} --deepspeed --zero-stage 0 --num-experts 8 --moe-expert-parallel-size 4")
    assert (tuple(job.model.moe_positions), job.model.top_k, job.parallelism.ep) == ((1, 3), 1, 4)


def test_gelu_tanh_is_a_gated_mlp(load):
    assert load(f"{SMALL} --gelu-tanh")[0].model.gated_mlp


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"python pretrain_bert.py {SMALL}", "decoder"),
        (f"{SMALL} --num-experts 8 --hybrid-override-pattern 'M-*-'", "no E"),
        (f"{SMALL} --deepspeed --num-experts 8 16", "one number of experts"),
    ],
)
def test_a_model_that_the_flags_do_not_describe_is_refused(load, text, named):
    with pytest.raises(simlib.InputError, match=named):
        load(text)
