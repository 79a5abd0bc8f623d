defaults:
  - _command
  - _self_

# Which rows of refit.data=FOLDER the constants are fitted to.
# A source is a value of the `source` column.
refit:
  # SOURCE or SOURCE@HARDWARE, not fitted at all.
  skip:
    - flash-attn2-figure@h100 # FlashAttention-2, which version 3 has replaced on Hopper
    - lucie # its runs launched every kernel synchronously (CUDA_LAUNCH_BLOCKING=1)
  # Sources whose collectives inside a node count only from 64 MiB: below that, they time their own harness.
  large_only: [vtrain, superbench, simumax, vidur-a100-dgx, vidur-h100-dgx]
  # A collective that needs NICs is fitted only if its source is here, with the Gbit/s of a device's NIC.
  # Left out as unlike a training cluster: alcf-polaris and vidur-a100-dgx, whose networks are slow, and
  # nccl-tests-issue-322, which forces one algorithm.
  networks_gbit:
    alcf-sophia: 200 # inferred from its bus bandwidth, as are the next two
    meta-gcm: 200
    oci-a100: 200
    aws-p5: 400
    gcp-a3-mega: 200
    gcp-a3-ultra: 400
    ml-engineering-p6: 400
    vidur-h100-dgx: 400
