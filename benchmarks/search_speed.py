"""Time ``search=exhaustive`` beside Calculon's own search, for GPT-3 on 64 A100s with a batch of 64.

Usage: python benchmarks/search_speed.py CALCULON_CHECKOUT

Offload and overlap are off in both, since Calculon takes twenty minutes even so. Each time is the CPU time of
the search: for Calculon its whole program, and for us one call with the compiled loops loaded and the caches
empty.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sweep

DEVICES = BATCH = 64
JOB = (
    *("model=gpt3_175b", "hardware=a100", f"devices={DEVICES}", f"train.global_batch={BATCH}"),
    *("parallelism.offload=none", "framework.tp_overlap=false", "framework.dp_overlap=false"),
)


def calculon_search(checkout: Path, scratch: Path) -> tuple[float, dict]:
    """Return the CPU seconds and the best layout."""
    system = json.loads((checkout / "systems/a100_80g.json").read_text())
    system["mem2"]["GiB"] = 0
    (scratch / "system.json").write_text(json.dumps(system))
    command = [sys.executable, checkout / "bin/calculon", "llm-optimal-execution", "--cpus=1"]
    command += [
        "--no-tp-overlap",
        "--no-dp-overlap",
        checkout / "models/gpt3-175B.json",
        str(DEVICES),
        str(BATCH),
    ]
    command += ["float16", scratch / "system.json", scratch / "best.json"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(checkout)}, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime, json.loads((scratch / "best.json").read_text())["0"]["execution"]


def main() -> None:
    exhaustive = sweep.SearchSettings(sampler="exhaustive")
    sweep.search(sweep.load_job("model=llama2_7b", "devices=8"), exhaustive)  # loads the compiled loops
    job, start = sweep.load_job(*JOB), time.process_time()
    found = sweep.search(job, exhaustive)
    ours_s, best = time.process_time() - start, found.best.parallelism
    print(
        f"shardsweep: {found.screened} layouts in {ours_s:.2f} s; the best has tp {best.tp} and pp {best.pp}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        theirs_s, theirs = calculon_search(Path(sys.argv[1]).absolute(), Path(scratch))
    print(
        f"Calculon: {theirs_s:.0f} s; the best has tp {theirs['tensor_par']} and pp {theirs['pipeline_par']}"
    )
    print(f"The search is {theirs_s / ours_s:.0f} times faster")


if __name__ == "__main__":
    main()
