"""Show the default search's CPU time and peak memory as the cluster and the model grow.

Usage: python benchmarks/search_scale.py

Each row is the whole command in a process of its own, start-up included, without tracking or plots.
"""

import json
import os
import subprocess
import sys
import tempfile

JOB = "model=llama3_405b hardware=h100 train.seq_len=8192 tracking=none format=json"
SIZES = (  # devices, sequences a step, layers
    (1024, 2048, 126),
    (16384, 2048, 126),
    (163840, 20480, 126),
    (16384, 2048, 1260),
)


def main() -> None:
    print("| Devices | Batch | Layers | Layouts | CPU s | Peak MiB |")
    for devices, batch, layers in SIZES:
        words = f"{JOB} devices={devices} train.global_batch={batch} model.layers={layers}".split()
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "sweep", "search", *words]
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE)
            found = json.loads(process.stdout.read())
            usage = os.wait4(process.pid, 0)[2]
        assert found["proved"]
        cpu_s, peak_mib = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        row = f"{devices:,} | {batch:,} | {layers:,} | {found['screened']:,} | {cpu_s:.1f} | {peak_mib:.0f}"
        print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
