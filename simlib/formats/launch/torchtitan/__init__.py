"""torchtitan: its export, its launch rules, and the TOML files of its earlier releases."""

from simlib.formats.launch.torchtitan.launch_rules import LAUNCH_RULES, RULES_READ
from simlib.formats.launch.torchtitan.reader import READER
from simlib.formats.launch.torchtitan.writer import TARGET
from simlib.formats.launch.trainer import Trainer

TRAINER = Trainer(reader=READER, target=TARGET, launch_rules=LAUNCH_RULES, rules_read=RULES_READ)
