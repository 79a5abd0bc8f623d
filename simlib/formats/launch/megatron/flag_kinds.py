"""What the flags that no key stands for do to a step. One that is in neither table is unknown."""

import re


def _any_flag(patterns: str) -> re.Pattern[str]:
    return re.compile(f"--({'|'.join(patterns.split())})")


COSTLY = _any_flag(r"""
    swap-(attention|modules) .*offload(ing)?(-num-layers|-fraction|-weights)? cpu-optimizer checkpoint-in-cpu
    moe-(zero-memory.*|layer-recompute|alltoall-overlap-comm|allgather-overlap-comm|shared-expert-overlap)
    recompute-(.+-num-layers|vision|in-.+) (partition|distribute-(saved|checkpointed))-activations
    (enable-|external-)?cuda-graph(-impl)? enable-zbh1-pipeline ds-sequence-parallel-fpdt delay-wgrad-compute
    use-nccl-ub (megatron-)?fsdp-(.*double-buffer) o2-gradient main-(grads|params)-dtype fp4-format
    fp32-residual-connection first-last-layers-bf16 defer-embedding-wgrad-compute standalone-embedding-stage
    (npu-)?deterministic(-mode)? empty-unused-memory-level mla-fa-without-pad mtp-mem-efficient-logits
    variable-seq-lengths no-pad-to-seq-lengths (neat-)?pack packing-seq-length is-pairwise-dataset
    random-ltd data-efficiency-curriculum-learning step-batch-size-schedule kd mos
    freeze-.+ vision-(model-type|tower) language-model-type patch-size disable-vision-class-token
    use-checkpoint-args intermediate-size use-(tiling|thumbnail|tile-tags) max-num-tiles num-frames
    pixel-shuffle enable-mhc compress-ratios kv-compress o-lora-rank n-hash-layers num-zero-experts
    sliding-window-size
""")
"""Flags that change a step's time or memory in a way that is not modelled. This table is asked first."""

_DATA_AND_BOOKKEEPING = r"""
    .*-(path|dir|file|folder|interval|iters|samples|tokens|timeout-minutes) .*(tensorboard|wandb|tokenizer).*
    (no-)?(save|load|log|ckpt|exit|eval|profile|timing|logging|data|dataset|dataloader|prompt|rdzv)(-.+)?
    (auto-detect|dist)-ckpt-.+ (train|valid|test)-(data|mode) (pretrained|universal)-checkpoint async-save
    seed split finetune mock-data num-workers no-(shuffle|shared-storage|mmap-bin-files) tiktoken-.+ stage
    is-instruction-dataset enable-(thinking|hf2mg-convert|mg2hf-convert|experimental) model-type-hf
    eod-mask-loss reset-(position-ids|iteration) no-create-attention-mask-in-dataloader trust-remote-code
    (vocab-extra-ids|extra-vocab-size) max-padding-length pad-to-multiple-of record-memory-history
    distributed-backend (local|node)-rank master-(addr|port) disable-gloo-.+ ddp-impl manual-gc ai-framework
    init-model-with-meta-device use-cpu-initialization te-rng-tracker inference-.+ no-one-logger
    handler-name workers max-batch-size image-tag-type allow-missing-vision-projection-checkpoint
"""
_ARITHMETIC = r"""
    (.+-)?lr(-.+)? adam-.+ muon-(momentum|scale-mode|extra-scale-factor) .*weight-decay.* clip-grad hysteresis
    init-method-.+ override-opt-param-scheduler rampup-batch-size .*loss-(scale.*|scaling.*|coeff|type)
    calculate-per-token-loss no-check-for-.+ .*-(eps|epsilon|in-fp32|softcapping|jitter) fp8-(amax-.+|margin)
    (use-|no-|apply-)?(.+-)?(rope|rotary|mrope|longrope)(-.+)? (.+-)?mscale(-all-dim)? beta-(fast|slow)
    (low-freq|high-freq|long|short)-factor original-(max-position-embeddings|seq-len) use-alibi-mask
    .*query-key-layer-scaling query-pre-attn-scalar .*-multiplier-scale enable-mla-scale-.+ input-embeds-norm
    apply-(layernorm-1p|residual-connection-post-layernorm) add-(rmsnorm-offset|dense-bias|output-layer-bias)
    squared-relu openai-gelu swiglu-limit activation-func-clamp-value glu-linear-offset embed-layernorm
    moe-router-(topk-scaling-factor|bias-update-rate|score-function|pre-softmax|dtype|load-balancing-type)
    norm-topk-prob seq-aux moe-(per-layer-logging|eval-capacity-factor|min-capacity) create-moe-param-group
    disable-bf16-reduced-precision-matmul
"""
_SMALL_KERNELS = r"""
    .*-fusion(-impl)? use-fused-.+ coc-fused-kernel no-persist-layer-norm shape-order use-te
    no-async-tensor-model-parallel-allreduce moe-permutation-async-comm fc-type
"""
_DETAILS_OF_ANOTHER_FLAG = r"""
    num-query-groups kv-channels qk-.+-dim v-head-dim (q|kv)-lora-rank mla-mm-split lora-(r|alpha)
    recompute-(method|num-layers|modules) (activations-)?checkpoint-num-layers swap-optimizer-times
    expert-(model|tensor)-parallel-size moe-(router-topk|grouped-gemm|token-dispatcher-type|layer-freq)
    cp-(window-size|attention-mask-type) ulysses-degree-in-cp data-parallel-sharding-strategy fp8-param-gather
    outer-dp-sharding-strategy cuda-graph-scope ds-sequence-parallel-fpdt-chunk-size .*-teacher kd-.+
    img-[hw] patch-dim hc-mult o-groups is-hybrid-model use-triton-mhc attention-backend mtp-spec
    recompute-(activation-function|norm) enable-zbh1-exact-semantics fsdp-manual-registration loss-chunk-size
"""
HARMLESS = _any_flag(_DATA_AND_BOOKKEEPING + _ARITHMETIC + _SMALL_KERNELS + _DETAILS_OF_ANOTHER_FLAG)
"""Flags that move a step by less than a prediction's error, or only through another flag."""
