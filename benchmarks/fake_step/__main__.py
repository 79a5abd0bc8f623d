"""Our peak memory and collectives for Llama 3 8B, beside those of PyTorch's FSDP2 on fake tensors.

Usage: python -m benchmarks.fake_step [KEY=VALUE ...]    such as model.layers=8, for every case.
"""

import sys

import sweep
from benchmarks.fake_step.trace import head_regathers, predicted_step, traced_step

JOB = "model=llama3_8b hardware=h100 framework=torchtitan devices=8 parallelism.zero=3 train.seq_len=8192"
SELECTIVE, FULL = "parallelism.recompute=selective", "parallelism.recompute=full"
CASES = {
    "FSDP2": "",
    "selective": SELECTIVE,
    "full": FULL,
    "one micro-batch": f"{FULL} train.global_batch=8",
    "64 ranks, selective": f"{SELECTIVE} devices=64 train.global_batch=128",
    "64 ranks in groups of 8": "devices=64 train.global_batch=128 parallelism.shard_group=8",
    "tp 4": "parallelism.kp2=4 train.global_batch=4",
    "tp 4, selective": f"{SELECTIVE} parallelism.kp2=4 train.global_batch=4",
    "tp 4, full": f"{FULL} parallelism.kp2=4 train.global_batch=4",
    "LoRA": "train.lora_rank=16",
    "LoRA, full": f"{FULL} train.lora_rank=16",
    "chunked loss": "framework.chunked_loss=true",
    "chunked loss, full": f"{FULL} framework.chunked_loss=true",
}


def main() -> None:
    print(
        "| Case | Traced, GiB | Ours | Error | Collectives | Equal in count and bytes |\n" + "|---" * 6 + "|"
    )
    for name, keys in CASES.items():
        words = dict(word.split("=") for word in f"{JOB} train.global_batch=16 {keys}".split() + sys.argv[1:])
        job = sweep.load_job(*map("=".join, words.items()))
        (traced_gib, traced), (our_gib, ours) = traced_step(job), predicted_step(job)
        ours -= head_regathers(job)
        equal = "yes" if traced == ours else f"no: lacking {dict(traced - ours)}, extra {dict(ours - traced)}"
        error = our_gib / traced_gib - 1
        print(
            f"| {name} | {traced_gib:.1f} | {our_gib:.1f} | {error:+.1%} | {traced.total()} | {equal} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
