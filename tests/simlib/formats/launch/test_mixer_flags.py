"""The flags of the mixers other than plain attention, and of gated and interleaved experts."""

import random
import shlex
from pathlib import Path

import pytest

import simlib
import sweep
from simlib import InputError, Parallelism
from simlib.formats.launch.megatron.patterns import marks_text
from simlib.formats.launch.megatron.reader import READER
from simlib.spec.switches import SWITCHES
from tests.jobs import job_of, run
from tests.simlib.formats.launch.test_megatron_job import BASE, LOGGED, read
from tests.simlib.formats.launch.test_targets import HARDWARE, drawn, exported

GDN = f"{BASE} --experimental-attention-variant gdn"
DSA = f"{BASE} --multi-latent-attention --experimental-attention-variant dsa"
NEXT = {"mixers": ("gated_delta_net",) * 3 + ("attention",), "attention_gate": True, "conv_kernel": 3}
NEXT |= {"linear_key_heads": 8, "linear_value_dim": 64, "shared_experts": 1, "shared_expert_gate": True}
MAMBA = {"mixers": ("none", "mamba2", "attention", "mamba2"), "feed_forwards": ("dense", *["none"] * 3)}
MAMBA |= {"mamba_heads": 64, "mamba_state_dim": 256}
NANO = {"mixers": ("mamba2", "none", "attention", "gated_delta_net"), "mtp_layers": 1, "qk_norm": False}
NANO |= {"feed_forwards": ("none", "experts", "none", "none"), "expert_latent_dim": 512}
NANO |= {"shared_experts": 1, "shared_expert_ffn_hidden": 1024}
SPARSE = {"mixers": ("sparse_attention",), "experts": 64, "index_heads": 32, "index_top_k": 512}
INTERLEAVED = {"feed_forwards": ("dense", "experts"), "qk_norm_kind": "weightless"}


def job_for(target, model, sizes):
    changes = {f"model__{key}": value for key, value in sizes.items()}
    return job_of(model, HARDWARE[target], target, model__layers=8, **changes)


@pytest.mark.filterwarnings("error:.*(not modelled|priced as)")
@pytest.mark.parametrize(
    ("target", "model", "sizes"),
    [
        *((target, "qwen3_30b_a3b", NEXT) for target in ("megatron", "mindspeed")),
        *((target, "llama3_8b", MAMBA) for target in ("megatron", "mindspeed")),
        *((target, "deepseek_v3", SPARSE) for target in ("megatron", "mindspeed")),
        ("megatron", "qwen3_30b_a3b", NANO),
        ("megatron", "qwen3_30b_a3b", INTERLEAVED),
    ],
)
def test_searched_layouts_read_back(target, model, sizes, tmp_path):
    for job in drawn(job_for(target, model, sizes), 4):
        result, files = exported(job, target)
        (tmp_path / "launch.sh").write_text(files.files["launch.sh"])
        again = sweep.load_job(f"job={tmp_path / 'launch.sh'}", f"hardware={HARDWARE[target]}")
        wanted = simlib.simulate(job.with_layout(result.parallelism.but(placement="contiguous")))
        found = simlib.simulate(again)
        assert again.model.pattern() == job.model.pattern()
        assert found.parallelism == wanted.parallelism.but(**dict.fromkeys(SWITCHES))
        assert (found.switches, found.params, found.unlaunchable) == (wanted.switches, wanted.params, None)
        assert found.step_time_s == pytest.approx(wanted.step_time_s, rel=1e-9), files.args
        assert found.peak_memory_gib == pytest.approx(wanted.peak_memory_gib, rel=1e-9), files.args


def test_a_sequence_within_one_chunk_is_plain_attention():
    chunked = {"mixers": ("chunked_attention", "attention"), "attention_chunk": 8192}
    ours, plain = (exported(job_for("megatron", "llama3_8b", sizes), "megatron") for sizes in (chunked, {}))
    assert ours[1].args == plain[1].args


def test_a_hybrid_pattern_holds_the_stages():
    job = job_for("megatron", "llama3_8b", MAMBA).with_layout(Parallelism.filled(pp=2, stages=(5, 3)))
    script = exported(job, "megatron")[1].files["launch.sh"]
    assert "pretrain_hybrid.py" in script and "--hybrid-layer-pattern=-M*M-|M*M" in script
    assert "--pipeline-model-parallel-layout" not in script


@pytest.mark.parametrize(
    "text",
    [
        f"{GDN} --linear-attention-freq 4",
        f"{GDN} --linear-attention-freq '([1]*3+[0]*1)*4'",
        f"{BASE} --linear-attention-type gated_delta_net --linear-attention-freq '[1, 1, 1, 0] * 4'",
        f"{BASE} --full-attention-interval 4",
    ],
)
def test_qwen3_next_is_never_full_attention(text):
    keys, unread = read(f"{text} --linear-num-value-heads 48")
    assert (keys["model.mixers"] * 4)[:16] == [*NEXT["mixers"]] * 4
    assert (keys["model.linear_value_heads"], unread) == (48, [])


def test_any_list_of_layers_reads_back():
    rng = random.Random(0)
    for _ in range(50):
        period = rng.choice((1, 2, 4, 8, 16))
        marks = [rng.random() < 0.5 for _ in range(period)] * (16 // period)
        keys, _ = read(f"{GDN} --linear-attention-freq {shlex.quote(marks_text(marks))}")
        assert [mixer == "gated_delta_net" for mixer in keys["model.mixers"]] == marks


def test_a_log_names_every_mixers_sizes_and_uses_only_its_own():
    def keys_of(**more):
        values = LOGGED | {"mamba_state_dim": 64, "linear_num_key_heads": 8, "spec": None} | more
        return read("\n".join(f"  {name} ...... {value}" for name, value in values.items()))[0]

    assert not {"model.mixers", "model.mamba_state_dim", "model.linear_key_heads"} & keys_of().keys()
    keys = keys_of(experimental_attention_variant="gdn", linear_attention_freq=[1, 0] * 8)
    assert (keys["model.mixers"][:2], keys["model.linear_key_heads"]) == (["gated_delta_net", "attention"], 8)


def test_a_pattern_gives_the_layers_and_a_mamba_spec_needs_none():
    keys, _ = read(BASE.replace("--num-layers 16", "--hybrid-layer-pattern 'M-|M*|M|-M-'"))
    assert (keys["model.layers"], keys["parallelism.stages"]) == (8, [2, 2, 1, 3])
    keys, _ = read(f"{BASE} --spec mindspeed_llm.tasks.models.spec.mamba_spec layer_spec --mamba-d-conv 4")
    assert (keys["model.mixers"], keys["model.mamba_heads"]) == (["mamba2"] * 16, 8)


def test_what_is_priced_otherwise_is_said():
    assert "--dsa-kernel-backend" in read(DSA)[1]
    reading = READER.read(Path("run.sh"), f"{BASE} --hybrid-layer-pattern 'M-M*/*-'")
    assert "each prediction layer is priced as" in reading.warnings[0]


def test_experts_in_every_other_layer():
    keys, _ = read(f"{BASE} --num-experts 8 --moe-layer-freq 2")
    assert keys["model.feed_forwards"] == ["experts", "dense"] * 8


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (GDN, "needs --linear-attention-freq"),
        (f"{GDN}2 --linear-attention-freq 4", "only gdn and dsa"),
        (f"{BASE} --linear-attention-freq 4", "needs --experimental-attention-variant"),
        (f"{GDN} --linear-attention-freq 0", "16 ones and zeros"),
        (f"{GDN} --linear-attention-freq '(([1]*9999)*9999)*9999'", "16 ones and zeros"),
        (f"{GDN} --linear-attention-freq 4 --window-size 127,0", "--window-size"),
        (f"{DSA} --dsa-indexer-topk-freq 4", "every layer"),
        (f"{BASE} --hybrid-layer-pattern MXMX", "layers of M G"),
        (f"{BASE} --hybrid-attention-ratio 0.08", "--hybrid-override-pattern"),
    ],
)
def test_what_is_not_modelled_is_refused(text, named):
    with pytest.raises(InputError, match=named):
        read(text)


@pytest.mark.parametrize(
    ("target", "model", "sizes", "knobs", "named"),
    [
        ("megatron", "deepseek_v3", SPARSE, {"kp1": 2, "cp_algo": "ulysses"}, "cp_algo=ring"),
        ("megatron", "llama3_8b", MAMBA, {"offload": "activations"}, "hybrid stack"),
        (
            "megatron",
            "llama3_8b",
            {"mixers": ("mamba2",), "kv_heads": 2},
            {"kp2": 4},
            "no layer has attention",
        ),
        ("mindspeed", "deepseek_v3", SPARSE, {"kp1": 2}, "cp_algo=ulysses"),
        ("mindspeed", "qwen3_30b_a3b", NEXT, {"kp2": 2}, "kp1=1 and kp2=1"),
        ("mindspeed", "llama3_8b", MAMBA, {"pp": 2, "stages": (5, 3)}, "same number of layers"),
    ],
)
def test_launch_rules(target, model, sizes, knobs, named):
    assert named in run(job_for(target, model, sizes), **knobs).unlaunchable


@pytest.mark.parametrize(
    ("target", "sizes", "named"),
    [
        ("megatron", {"mixers": ("chunked_attention",), "attention_chunk": 64}, "chunked_attention"),
        ("megatron", {"mixers": ("mamba2",)}, "a layer mamba2 and dense"),
        ("megatron", MAMBA | {"mamba_chunk": 256}, "mamba_chunk=128"),
        ("megatron", {"qk_norm": True, "qk_norm_kind": "projection"}, "qk_norm_kind"),
        ("mindspeed", {"attention_gate": True}, "attention_gate"),
        ("mindspeed", {"mixers": ("attention", "gated_delta_net"), "attention_gate": True}, "n-th layer"),
    ],
)
def test_what_a_trainer_lacks_is_refused_by_name(target, sizes, named):
    with pytest.raises(InputError, match=named):
        exported(job_for(target, "llama3_8b", sizes), target)
