"""Check that a change to the code changes no answer: record before it, and compare after it.

Usage: python benchmarks/same_answers.py record|compare FILE

The file holds seeded layouts of every workload, schedule and framework, and twenty searches. Only the public
API is used, so that one version can record and another compare.
"""

import json
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import product
from math import isclose
from pathlib import Path

import simlib
import sweep
from simlib import Job, Parallelism, Result

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
TOLERANCE = 1e-9
LAYOUTS_EACH = 40
FRAMEWORKS = "generic megatron megatron_legacy megatron_deepspeed mindspeed torchtitan fsdp nanotron".split()  # noqa: SIM905
MODULES = "framework.selective=[attention,norm,activation,expert_activation,latent,first_linear]"
JOBS = (
    "model=llama3_8b hardware=a100",
    "model=gpt3_175b hardware=h100 train.dtype=fp8 framework.tp_overlap=true",
    f"model=qwen25_72b hardware=ascend_910b framework.p2p_overlap=false {MODULES}",
    "model=llama2_7b hardware=b200 model.sliding_window=512 model.full_attention_every=3 "
    "model.post_norms=true",
    "model=mixtral_8x7b hardware=ascend_910c framework.selective=[experts,expert_activation]",
    f"model=qwen3_30b_a3b hardware=h200 train.seq_len=1000 {MODULES}",
    "model=deepseek_v3 hardware=h800 model.mtp_layers=1 framework.deepep=true framework.ep_overlap=true",
    "model=dlrm_kaggle hardware=a100_40gb",
    "model=gemms model.path={examples}/gemms/mat_dims.txt backend=astra",
    "model=torch model.factory={examples}/models/small_gpt.py:build",
)
SCHEDULES = "1f1b interleaved interleaved_low_memory gpipe zb_h1 zb_v dualpipe dualpipe_v".split()  # noqa: SIM905
KNOBS = {
    "split": ("RC", "RC", "CR"),
    "kp1": (1, 1, 2, 4),
    "kp2": (1, 2, 4, 8),
    "pp": (1, 2, 4, 8),
    "vpp": (1, 2, 3),
    "schedule": SCHEDULES,
    "micro_batch": (1, 2, 4),
    "zero": (0, 1, 2, 3),
    "sequence_parallel": (False, True),
    "cp_algo": ("ring", "ulysses"),
    "recompute": ("none", "selective", "full"),
    "recompute_layers": (None, 1, 3),
    "stages": ("even", "balanced"),
    "ep": (1, 2, 8),
    "etp": (1, 2),
    "placement": ("contiguous", "global", "node_local", "eplb"),
    "redundant_experts": (0, 8),
    "embedding": ("sharded", "cache"),
    "lookahead": (1, 8),
    "example_routing": ("contiguous", "optimized"),
}
SEARCHES = (
    *(f"model=llama3_8b devices=32 train.global_batch=64 framework={name}" for name in FRAMEWORKS),
    "model=llama3_70b hardware=h100 devices=128",
    "model=llama3_70b hardware=ascend_910b devices=64 train.global_batch=128",
    "model=llama3_405b hardware=h100 devices=1024 train.global_batch=512",
    "model=gpt3_175b devices=96 train.global_batch=192 framework=megatron_legacy",
    "model=qwen25_72b devices=32 train.global_batch=32 parallelism.recompute=full",
    "model=llama2_7b devices=16 train.global_batch=16 train.seq_len=65536 parallelism.kp2=[2,4]",
    "model=mixtral_8x7b devices=32 train.global_batch=128 train.seq_len=4096",
    "model=qwen3_30b_a3b hardware=h100 devices=32 train.global_batch=256 train.seq_len=4096",
    "model=deepseek_v3 hardware=h800 devices=32 model.layers=7 train.seq_len=4096 framework.deepep=true",
    "model=dlrm_terabyte devices=8",
    "model=gemms model.path={examples}/gemms/mat_dims.txt devices=16",
    "model=torch model.factory={examples}/models/small_gpt.py:build devices=8",
)


def load(words: str) -> Job:
    return sweep.load_job(*(word.format(examples=EXAMPLES) for word in words.split()))


def valid_knobs(job: Job, rng: random.Random) -> dict:
    """Draw every knob in turn, twice over, and keep each value under which the layout stays valid."""
    knobs: dict = {}
    for name in [*KNOBS, *KNOBS]:
        drawn = knobs | {name: rng.choice(KNOBS[name])}
        if name == "schedule":
            drawn["vpp"] = rng.choice(KNOBS["vpp"])
        if simlib.simulate(job.with_layout(Parallelism.filled(**drawn))).status != "invalid":
            knobs = drawn
    return knobs


def figures(result: Result) -> dict:
    names = ("status", "step_time_s", "peak_memory_gib", "mfu", "params", "active_params", "unlaunchable")
    found = {name: getattr(result, name) for name in names} | {"unlaunchable": bool(result.unlaunchable)}
    found |= {f"{part}_s": value for part, value in result.breakdown_s.items()}
    found |= {f"{part}_gib": value for part, value in result.memory_gib.items()}
    return found | {knob: str(getattr(result.parallelism, knob)) for knob in KNOBS}


def questions() -> Iterator[dict]:
    rng = random.Random(0)
    for words, framework in product(JOBS, FRAMEWORKS):
        job = load(words := f"{words} framework={framework} devices=64 train.global_batch=512")
        yield {"job": words, "layouts": [valid_knobs(job, rng) for _ in range(LAYOUTS_EACH)]}
    for words in SEARCHES:
        yield {"job": words}


def answers(question: dict) -> list[dict]:
    job = load(question["job"])
    if "layouts" in question:
        layouts = (Parallelism.filled(**knobs) for knobs in question["layouts"])
        return [figures(simlib.simulate(job.with_layout(layout))) for layout in layouts]
    found = sweep.search(job, sweep.SearchSettings(sampler="exhaustive"))
    return [figures(result) | {"screened": found.screened} for result in found.top]


def agree(before: object, after: object) -> bool:
    if isinstance(before, float) and isinstance(after, float):
        return isclose(before, after, rel_tol=TOLERANCE, abs_tol=1e-12)
    return before == after


def main() -> None:
    action, path = sys.argv[1], Path(sys.argv[2])
    if action == "record":
        path.write_text(json.dumps([(question, answers(question)) for question in questions()]))
        return
    counts, start = Counter(), time.process_time()
    for question, recorded in json.loads(path.read_text()):
        kind = "layouts" if "layouts" in question else "search results"
        for before, after in zip(recorded, answers(question), strict=True):
            changed = {key: (old, after[key]) for key, old in before.items() if not agree(old, after[key])}
            counts[f"{kind} {'differ' if changed else 'agree'}"] += 1
            if changed:
                print(question["job"], changed)
    print(dict(counts), f"in {time.process_time() - start:.0f} CPU s")
    sys.exit(any("differ" in outcome for outcome in counts))


if __name__ == "__main__":
    main()
