"""Train a causal language model with the Trainer of transformers. launch.sh starts this script.

By default it trains random weights on random tokens for five steps, and prints each step's time and the
peak memory. It takes the flags of ``JobArguments`` and all of ``TrainingArguments``.
"""

import json
import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import torch
from accelerate import ParallelismConfig, init_empty_weights
from accelerate.utils import DeepSpeedSequenceParallelConfig
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    BitsAndBytesConfig,
    HfArgumentParser,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)
from transformers.integrations.deepspeed import set_hf_deepspeed_config, unset_hf_deepspeed_config
from transformers.pytorch_utils import Conv1D

MOCK_STEPS = 5
NO_LABEL = -100
ATTENTION = {"self_attn", "attn", "attention", "linear_attn"}
EXPERT_MATRICES = ["experts.gate_up_proj", "experts.down_proj"]


@dataclass
class JobArguments:
    config_name: str
    """The config.json of a model with random weights."""
    max_length: int
    model_name_or_path: str | None = None
    """A folder or a name on the Hub. Its own config then replaces ``config_name``."""
    train_file: str | None = None
    """One JSON object with a "text" on each line. The trained model is saved in ``output_dir``."""
    document_len: int | None = None
    """Keep attention within each document. Mock documents have this length."""
    dtype: Literal["bfloat16", "float16", "float32"] = "bfloat16"
    attn_implementation: str = "sdpa"
    lora_r: int | None = None
    lora_targets: Literal["all", "attention"] = "all"
    load_in_4bit: bool = False
    fused_norm: bool = False
    chunked_loss: bool = False
    """This and ``fused_norm`` each turn on one of Liger's kernels."""
    context_parallel_size: int = 1
    shard_group: int | None = None


class StepReport(TrainerCallback):
    """Prints each step's time, and the most memory that the first device has reserved."""

    def on_train_begin(self, args, state, control, **kwargs):
        self.start_s = time.perf_counter()

    def on_step_end(self, args, state, control, **kwargs):
        memory = ""
        if args.device.type != "cpu":
            torch.accelerator.synchronize()
            memory = f", peak memory {torch.accelerator.max_memory_reserved() / 2**30:.2f} GiB"
        now_s = time.perf_counter()
        if state.is_world_process_zero:
            print(f"step {state.global_step}: {now_s - self.start_s:.3f} s{memory}", flush=True)
        self.start_s = now_s


def mesh_of(job, args):
    """Return how the devices are grouped, or None where all of them are plain data-parallel ranks."""
    degree = job.context_parallel_size
    if degree == 1 and not job.shard_group:
        return None
    if args.deepspeed:
        ulysses = DeepSpeedSequenceParallelConfig(sp_attn_implementation=job.attn_implementation)
        return ParallelismConfig(sp_size=degree, sp_handler=ulysses, dp_shard_size=args.world_size // degree)
    group = job.shard_group or args.world_size
    return ParallelismConfig(
        dp_replicate_size=args.world_size // group, dp_shard_size=group // degree, cp_size=degree
    )


def load_model(job, args):
    options = {"dtype": getattr(torch, job.dtype), "attn_implementation": job.attn_implementation}
    source = job.model_name_or_path
    if source is None:
        config = AutoConfig.from_pretrained(job.config_name)
        if not job.load_in_4bit:
            is_sent_weights = args.fsdp and args.process_index > 0
            with init_empty_weights(include_buffers=False) if is_sent_weights else nullcontext():
                return AutoModelForCausalLM.from_config(config, **options)
        source = Path(args.output_dir, "random_weights")  # only a checkpoint can be quantised
        with args.main_process_first(local=False):
            if args.process_index == 0:
                unset_hf_deepspeed_config()  # ZeRO-3 would wait for the other ranks to build it too
                AutoModelForCausalLM.from_config(config, **options).save_pretrained(source)
                if args.deepspeed:
                    set_hf_deepspeed_config(args.hf_deepspeed_config)
    if job.load_in_4bit:
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=options["dtype"],
            bnb_4bit_quant_storage=options["dtype"],  # FSDP and ZeRO-3 shard only floating-point tensors
        )
    return AutoModelForCausalLM.from_pretrained(source, **options)


def with_adapters(model, job):
    from peft import LoraConfig, get_peft_model

    # The matrices go by their whole names, since "all-linear" would also adapt a router.
    parents = ATTENTION | {"mlp"} if job.lora_targets == "all" else ATTENTION
    matrices = [
        name
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D)
        and parents.intersection(name.split("."))
        and not name.endswith("shared_expert_gate")
    ]
    has_experts = any(name.endswith(EXPERT_MATRICES[0]) for name, _ in model.named_parameters())
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=job.lora_r,
        lora_alpha=2 * job.lora_r,
        target_modules=matrices,
        target_parameters=EXPERT_MATRICES if has_experts and "mlp" in parents else None,
    )
    return get_peft_model(model, config)


def load_sequences(job, args, vocab):
    """Return sequences of ``max_length`` tokens, each token with its position in its document."""
    if job.train_file:
        tokenizer = AutoTokenizer.from_pretrained(job.model_name_or_path)
        with Path(job.train_file).open(encoding="utf-8") as lines:
            texts = [json.loads(line)["text"] for line in lines if line.strip()]
        documents = [torch.tensor([*ids, tokenizer.eos_token_id]) for ids in tokenizer(texts)["input_ids"]]
        tokens = torch.cat(documents)
        positions = torch.cat([torch.arange(len(document)) for document in documents])
    else:
        replicas = args.world_size // job.context_parallel_size
        count = MOCK_STEPS * replicas * args.per_device_train_batch_size * args.gradient_accumulation_steps
        tokens = torch.randint(vocab, (count * job.max_length,))
        positions = (torch.arange(job.max_length) % (job.document_len or job.max_length)).repeat(count)
    pairs = zip(tokens.split(job.max_length), positions.split(job.max_length), strict=True)
    return [pair for pair in pairs if len(pair[0]) == job.max_length]


def collate(sequences, is_packed):
    tokens, positions = map(torch.stack, zip(*sequences, strict=True))
    in_sequence = torch.arange(tokens.shape[1]).expand_as(tokens)
    if not is_packed:
        return {"input_ids": tokens, "position_ids": in_sequence.contiguous(), "labels": tokens.clone()}
    # FlashAttention finds the documents where the positions restart, and only in a batch of one row.
    tokens, positions = tokens.view(1, -1), torch.minimum(positions, in_sequence).view(1, -1)
    labels = tokens.masked_fill(positions == 0, NO_LABEL)
    return {"input_ids": tokens, "position_ids": positions, "labels": labels}


def main():
    parser = HfArgumentParser((JobArguments, TrainingArguments))
    job, args = parser.parse_args_into_dataclasses()
    if job.train_file and not job.model_name_or_path:
        parser.error("--train_file needs a tokenizer: add --model_name_or_path")
    args.parallelism_config = mesh_of(job, args)
    if job.fused_norm or job.chunked_loss:
        kernels = {"rms_norm": job.fused_norm, "fused_linear_cross_entropy": job.chunked_loss}
        args.use_liger_kernel = True
        args.liger_kernel_config = kernels | dict.fromkeys(("rope", "swiglu", "geglu"), False)
    set_seed(args.seed)
    model = load_model(job, args)
    sequences = load_sequences(job, args, model.config.get_text_config().vocab_size)
    trainer = Trainer(
        model=with_adapters(model, job) if job.lora_r else model,
        args=args,
        train_dataset=sequences,
        data_collator=partial(collate, is_packed=job.document_len is not None),
        callbacks=[StepReport()],
    )
    if not (args.fsdp or args.deepspeed):
        trainer.accelerator.ddp_handler.gradient_as_bucket_view = True  # or DDP holds each gradient twice
    trainer.train()
    if job.train_file:
        trainer.save_model()
    trainer.accelerator.end_training()


if __name__ == "__main__":
    main()
