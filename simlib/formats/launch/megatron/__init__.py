"""Megatron-LM, which takes a job as flags. MindSpeed builds on the modules of this package."""

from simlib.formats.launch.megatron.launch_rules import batch_obstacle, shape_obstacle, state_obstacle
from simlib.formats.launch.megatron.reader import READER
from simlib.formats.launch.megatron.writer import TARGET
from simlib.formats.launch.trainer import Trainer

TRAINER = Trainer(
    reader=READER,
    target=TARGET,
    launch_rules={"shape": shape_obstacle, "batch": batch_obstacle, "state": state_obstacle},
)
