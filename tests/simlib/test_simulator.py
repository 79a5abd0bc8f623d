import pickle

import pytest

import simlib
from tests.jobs import changed, job_of, random_layouts, run, time_s


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("llama2_7b", 6_738_415_616),
        ("llama3_8b", 8_030_261_248),
        ("llama3_70b", 70_553_706_496),
        ("llama3_405b", 405_853_388_800),
        ("qwen25_72b", 72_706_203_648),
    ],
)
def test_presets_have_their_published_size_under_any_layout(model, params):
    assert run(job_of(model), kp2=8, pp=2).params == params


def test_mfu_counts_six_flops_a_weight_and_causal_attention():
    job = job_of()
    result = run(job, kp2=4, recompute="full")
    weights = result.params - 128256 * 4096  # the embedding is a lookup
    flops = 64 * 8192 * (6 * weights + 6 * 32 * 8192 * 4096)
    assert result.mfu == pytest.approx(flops / (16 * 312e12 * result.step_time_s), rel=1e-3)


@pytest.mark.parametrize("model", ["llama3_8b", "gpt3_175b"])
def test_the_parts_add_up_on_every_stage(model):
    job = job_of(model, devices=48, batch=96)
    for layout in random_layouts(job, 60):
        result = simlib.simulate(job.with_layout(layout))
        stages = result.detail.stages()
        for parts_s in (result.breakdown_s, *(stage.time_s for stage in stages)):
            assert min(parts_s.values()) >= 0 and sum(parts_s.values()) == pytest.approx(result.step_time_s)
        assert sum(result.memory_gib.values()) == pytest.approx(result.peak_memory_gib)
        assert max(sum(stage.memory_gib.values()) for stage in stages) == pytest.approx(
            result.peak_memory_gib
        )
        assert (
            simlib.simulate(job.with_layout(result.parallelism))
            == result
            == pickle.loads(pickle.dumps(result))
        )


def test_out_of_memory_keeps_its_step_time():
    result = run(job_of("llama3_405b", devices=8, batch=8), kp2=8)
    assert result.status == "oom" and result.step_time_s > 0 and "GiB" in result.reason


@pytest.mark.parametrize(
    ("key", "worse"),
    [
        ("hardware__peak_tflops", 200.0),
        ("hardware__hbm_gb_per_s", 1000.0),
        ("hardware__devices_per_node", 2),
        ("hardware__intra_node_gb_per_s", 100.0),
        ("hardware__inter_node_gbit_per_device", 20.0),
        ("hardware__oversubscription", 8.0),
        ("framework__flash_attention", False),
        ("framework__fused_norm", False),
        ("framework__tp_overlap", False),
        ("framework__dp_overlap", False),
    ],
)
def test_each_key_moves_the_step_time(key, worse):
    job = job_of(framework="megatron", devices=32, batch=32, framework__tp_overlap=True)
    assert time_s(changed(job, **{key: worse}), kp2=4, zero=1) > 1.003 * time_s(job, kp2=4, zero=1)


def test_compiling_and_fp8_save_time_and_less_memory_runs_out():
    job = job_of(hardware="h100")
    assert time_s(changed(job, framework__compiled=True), kp2=4) < time_s(job, kp2=4)
    assert 0.5 < time_s(changed(job, train__dtype="fp8"), kp2=2) / time_s(job, kp2=2) < 0.95
    assert (run(job, kp2=8).status, run(changed(job, hardware__hbm_gib=16.0), kp2=8).status) == ("ok", "oom")


def test_a_dtype_that_the_chip_lacks_is_refused():
    with pytest.raises(simlib.InputError, match="fp8"):
        run(job_of(train__dtype="fp8"))


def test_each_zero_stage_shards_one_more_part():
    whole, *sharded = (run(job_of(), kp1=2, kp2=2, zero=zero).memory_gib for zero in range(4))
    parts = ["optimizer", "gradients", "weights"]
    for stage, memory in enumerate(sharded, 1):  # over dp·kp1 = 8 ranks
        assert [whole[part] / memory[part] for part in parts] == pytest.approx(
            [8] * stage + [1] * (3 - stage)
        )


def test_recomputation_trades_time_for_memory():
    modes = [
        {},
        {"recompute": "selective"},
        {"recompute": "full", "recompute_layers": 12},
        {"recompute": "full"},
    ]
    results = [run(job_of(), kp2=2, pp=2, **mode) for mode in modes]
    times_s, kept_gib = [r.step_time_s for r in results], [r.memory_gib["activations"] for r in results]
    assert times_s == sorted(set(times_s)) and kept_gib == sorted(set(kept_gib), reverse=True)


def test_the_head_sits_on_the_last_stage_and_the_embedding_on_the_first():
    first, middle, _, last = run(job_of(devices=4), pp=4).detail.stages()
    assert last.time_s["compute"] > 1.15 * middle.time_s["compute"]
    assert first.memory_gib["weights"] - middle.memory_gib["weights"] == pytest.approx(
        128256 * 4096 * 2 / 2**30
    )


def test_a_tied_head_on_another_stage_is_a_copy_that_must_be_synced():
    tied, untied = (run(job_of(devices=2, model__tied_embeddings=tie), pp=2) for tie in (True, False))
    assert tied.memory_gib == untied.memory_gib
    assert tied.breakdown_s["gradient_sync"] > untied.breakdown_s["gradient_sync"] == 0


def test_sends_cannot_beat_the_wire():
    job = job_of(devices=4, hardware__devices_per_node=1, hardware__inter_node_gbit_per_device=1.0)
    assert time_s(job, pp=4, vpp=8) > 64 * 16 * (8192 * 4096 * 2) / (1e9 / 8)


def test_only_a_bf16_weight_is_half_of_its_master_weight():
    bf16, fp16 = (run(job_of(framework="mindspeed", train__dtype=dtype)) for dtype in ("bf16", "fp16"))
    assert [each.memory_gib["optimizer"] * 2**30 / each.params for each in (bf16, fp16)] == pytest.approx(
        [10, 12]
    )
