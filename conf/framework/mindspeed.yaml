# MindSpeed-LLM, Megatron-Core 0.12 on Ascend. It adds 2-D tensor parallelism.
name: mindspeed
optimizer_bytes: 10 # --reuse-fp32-param: the 16-bit weight is half of the fp32 one
selective: [attention, norm, activation, expert_activation]
launch:
  padded_sequence: false
  least_cr_degree: 2
  shared_query_groups: false
  schedules: [1f1b, interleaved, dualpipe_v]
  bare_schedules: [dualpipe_v]
  whole_rounds: true
  zero: [0, 1]
  zero_with_pipeline: [0, 1]
  partial_recompute: [full]
  folded_experts: true
  expert_copies: false
