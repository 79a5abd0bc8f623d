"""MindSpeed-LLM, whose pretrain_gpt.py takes Megatron's flags and more of its own."""

from simlib.formats.launch.mindspeed import launch_rules
from simlib.formats.launch.mindspeed.reader import READER
from simlib.formats.launch.mindspeed.writer import TARGET
from simlib.formats.launch.trainer import Trainer

TRAINER = Trainer(
    reader=READER,
    target=TARGET,
    launch_rules={
        "shape": launch_rules.shape_obstacle,
        "experts": launch_rules.experts_obstacle,
        "batch": launch_rules.batch_obstacle,
        "pipeline": launch_rules.pipeline_obstacle,
        "state": launch_rules.state_obstacle,
    },
    rules_read={
        "experts": launch_rules.adapted_experts_tp,
        "state": lambda job: job.parallelism.ep > 1,
    },
)
