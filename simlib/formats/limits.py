"""How large each kind of input file may be, unzipped. Every reader takes one of these sizes."""

CONFIG_BYTES = 2**20
"""A preset, a config, a launch script, or a list of GEMMs or of table sizes."""
TABLE_BYTES = 2**25
"""A table, a text workload, an expert map, Chakra's groups, or a file of a backlog."""
LOG_BYTES = 2**26
"""A trainer's or a benchmark's log, AICB's CSV, or expert loads as JSON."""
TRACE_BYTES = 2**28
"""One rank's Chakra trace, Ascend's kernel_details.csv, or a checkpoint's index."""
PROFILE_BYTES = 2**30
"""A PyTorch profile, NCCL's debug log, or routes by token. These are streamed."""
ARRAY_BYTES = 2**32
"""Expert loads as .npy or .pt."""
COMMS_LOG_BYTES = 2**34
"""DeepSpeed's log of collectives, which is streamed."""
EXAMPLES_BYTES = 2**42
"""Training examples, which are streamed."""

MAX_DEPTH = 16
"""The levels of nesting in YAML, in a trainer's config and in a .pt file."""
