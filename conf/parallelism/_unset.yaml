# A null knob is unset: `simulate` fills it in, and `search` is free to choose it.
split: null
kp1: null
kp2: null
pp: null
vpp: null
schedule: null
micro_batch: null
zero: null
sequence_parallel: null
cp_algo: null
recompute: null
recompute_layers: null
stages: null
ep: null
etp: null
placement: null
redundant_experts: null
