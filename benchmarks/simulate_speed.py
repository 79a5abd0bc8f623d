"""Time ``simlib.simulate`` beside Calculon, on GPT-3 and 4,096 A100s.

Usage: python benchmarks/simulate_speed.py CALCULON_CHECKOUT

The checkout is of github.com/calculon-ai/calculon, which needs psutil.
Both tools get the same distinct layouts, each once. Our caches start empty, and only the compiled
loops are loaded beforehand. Times are CPU time, taken in alternating slices so that both see the same load.
"""

import gc
import json
import logging
import sys
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import simlib
import sweep
from simlib import Parallelism
from simlib.spec.counts import divisors

DEVICES = BATCH = 4096
LAYERS = 96
SLICE = 100
JOB = ("model=gpt3_175b", "hardware=a100", f"devices={DEVICES}", f"train.global_batch={BATCH}")


def layouts() -> Iterator[Parallelism]:
    """Yield what both tools can express: even stages, ZeRO 0 or 1, and micro-batches up to 8."""
    for tp, pp in product((1, 2, 4, 8, 16, 32), (1, 2, 4, 8, 16, 32)):
        dp = DEVICES // (tp * pp)
        for micro_batch, vpp, zero, recompute, sequence_parallel in product(
            [size for size in (1, 2, 4, 8) if size <= BATCH // dp],
            divisors(LAYERS // pp) if pp > 1 else [1],
            (0, 1),
            ("none", "selective", "full"),
            (False, True) if tp > 1 else [False],
        ):
            yield Parallelism.filled(
                kp2=tp,
                pp=pp,
                vpp=vpp,
                micro_batch=micro_batch,
                zero=zero,
                recompute=recompute,
                sequence_parallel=sequence_parallel,
            )


def calculon_runner(checkout: Path) -> Callable[[Parallelism], object]:
    """Return a function that compiles and runs one layout, as Calculon's own search does."""
    sys.path.insert(0, str(checkout))
    from calculon import System
    from calculon.llm import Llm

    application = Llm.Application(json.loads((checkout / "models/gpt3-175B.json").read_text()))
    description = json.loads((checkout / "systems/a100_80g.json").read_text())
    description["mem1"]["GiB"] = 10**6  # it stops at a layout that does not fit, and we do not
    system, logger = System(description), logging.getLogger("calculon")
    switched_off = (
        "seq_par_ag_redo",
        "data_par_overlap",
        "weight_offload",
        "activations_offload",
        "optimizer_offload",
    )

    def run(layout: Parallelism) -> object:
        execution = dict.fromkeys(switched_off, False) | {
            "num_procs": DEVICES,
            "tensor_par": layout.kp2,
            "pipeline_par": layout.pp,
            "data_par": DEVICES // (layout.kp2 * layout.pp),
            "tensor_par_net": int(layout.kp2 > 8),
            "pipeline_par_net": 1,
            "data_par_net": 1,
            "batch_size": BATCH,
            "microbatch_size": layout.micro_batch,
            "datatype": "float16",
            "fused_activation": True,
            "attention_type": "multihead",
            "activation_recompute": layout.recompute.replace("selective", "attn_only"),
            "pipeline_interleaving": layout.vpp,
            "optimizer_sharding": layout.zero == 1,
            "tensor_par_comm_type": "rs_ag" if layout.sequence_parallel else "ar",
            "tensor_par_overlap": "none",
            "training": True,
        }
        model = Llm(application, logger)
        model.compile(system, Llm.Execution.from_json(execution))
        model.run(system)
        return model.get_total_time()

    return run


def cpu_s(work: Callable[..., object], inputs: list) -> float:
    start = time.process_time()
    for one in inputs:
        work(one)
    return time.process_time() - start


def main() -> None:
    calculon = calculon_runner(Path(sys.argv[1]))
    exhaustive = sweep.SearchSettings(sampler="exhaustive")
    sweep.search(sweep.load_job("model=llama2_7b", "devices=8"), exhaustive)  # loads the compiled loops
    job, every = sweep.load_job(*JOB, "framework=megatron_legacy"), list(layouts())
    gc.collect()  # or else whichever tool runs at the time pays for a sweep over all that was imported
    ours_s = theirs_s = 0.0
    for first in range(0, len(every), SLICE):
        some = every[first : first + SLICE]
        ours_s += cpu_s(simlib.simulate, [job.with_layout(layout) for layout in some])
        theirs_s += cpu_s(calculon, some)
    assert all(simlib.simulate(job.with_layout(layout)).step_time_s for layout in every)
    ours_s, theirs_s = ours_s / len(every), theirs_s / len(every)
    print(f"{len(every)} layouts: simulate {ours_s * 1e6:.0f} us, Calculon {theirs_s * 1e6:.0f} us each")
    print(f"simulate is {theirs_s / ours_s:.1f} times faster")


if __name__ == "__main__":
    main()
