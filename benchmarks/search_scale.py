"""Show the default search's CPU time and peak memory as the cluster and the model grow.

Usage: python benchmarks/search_scale.py

Each row is the whole command in a process of its own, start-up included, without tracking or plots.
"""

import json
import os
import subprocess
import sys
import tempfile

LLAMA = "model=llama3_405b hardware=h100 train.seq_len=8192"
DEEPSEEK = "model=deepseek_v3 hardware=h800 devices=2048 train.global_batch=15360 train.seq_len=4096"
JOBS = (
    f"{LLAMA} devices=1024 train.global_batch=2048",
    f"{LLAMA} devices=16384 train.global_batch=2048",
    f"{LLAMA} devices=163840 train.global_batch=20480",
    f"{LLAMA} devices=16384 train.global_batch=2048 model.layers=1260",
    f"{DEEPSEEK} framework=megatron",
    f"{DEEPSEEK} framework=generic",
)


def main() -> None:
    print("| Job | Layouts | CPU s | Peak MiB |")
    for job in JOBS:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "sweep", "search", *job.split(), "tracking=none", "format=json"]
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE)
            found = json.loads(process.stdout.read())
            usage = os.wait4(process.pid, 0)[2]
        assert found["proved"]
        cpu_s, peak_mib = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        print(f"| {job} | {found['screened']:,} | {cpu_s:.1f} | {peak_mib:.0f} |", flush=True)


if __name__ == "__main__":
    main()
