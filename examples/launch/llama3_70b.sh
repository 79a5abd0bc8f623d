#!/usr/bin/env bash
# A cautious Megatron-LM launch of Llama 3 70B, to read with `job=`.
TP=8
PP=8

MODEL=(
  --num-layers 80 --hidden-size 8192 --ffn-hidden-size 28672 --vocab-size 128256
  --num-attention-heads 64 --group-query-attention --num-query-groups 8
  --swiglu --normalization RMSNorm --position-embedding-type rope
  --untie-embeddings-and-output-weights --disable-bias-linear
  --attention-dropout 0 --hidden-dropout 0
  --seq-length 8192 --max-position-embeddings 8192
)
LAYOUT="--tensor-model-parallel-size $TP --pipeline-model-parallel-size ${PP} --sequence-parallel
  --recompute-granularity full --recompute-method uniform --recompute-num-layers 1"

torchrun --nnodes 16 --nproc-per-node 8 pretrain_gpt.py "${MODEL[@]}" $LAYOUT \
  --micro-batch-size 1 --global-batch-size 512 --bf16 \
  --use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather \
  --lr 1.5e-4 --train-iters 1000 --data-path "$DATA" 2>&1 | tee train.log
