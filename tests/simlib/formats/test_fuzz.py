"""Damaged copies of every kind of input, each followed through to what uses it."""

import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from benchmarks.balance import load_cases, problem_of
from simlib.formats.embedding.examples import ExampleReader, read_table_sizes
from simlib.formats.experts import ascend_map, ascend_placement
from simlib.formats.experts.counts import Hints, RunLayout
from simlib.formats.experts.expert_map import read_map
from simlib.formats.experts.loads import read_windows
from simlib.formats.launch.trainer import readers, trainer_of
from simlib.formats.measured.nccl import read_log
from simlib.formats.models import deepflow, hugging_face
from simlib.formats.stages import assignment, mindformers, sapp
from simlib.formats.text import read_text
from tests.fuzzing import ROUNDS, fuzz

ROOT = Path(__file__).parents[3]
MOE = {"model_type": "qwen3_moe", "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 128}
MOE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 512, "mlp_only_layers": []}
MOE |= {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "sliding_window": 16}
MOE |= {"use_sliding_window": True, "layer_types": ["full_attention", "sliding_attention"]}
FLAGS = """--num-layers 8 --hidden-size 512 --num-attention-heads 8 --bf16 --pipeline-model-parallel-size 2
--vocab-size 1024 --seq-length 128 --global-batch-size 16 --world-size 8 --tensor-model-parallel-size 2
--num-experts 8 --moe-layer-freq [0]*2+[1]*6 --moe-shared-expert-intermediate-size 2048 --window-size 63,0
--recompute-granularity full --recompute-method block --recompute-num-layers 1 --hidden-dropout 0.0
"""
LOGGED = {"num_layers": 8, "hidden_size": 512, "num_attention_heads": 8, "bf16": True, "world_size": 8}
LOGGED |= {"pipeline_model_parallel_size": 2, "num_layers_per_virtual_pipeline_stage": 2, "vocab_size": 1024}
LOGGED |= {"context_parallel_size": 2, "cp_comm_type": ["p2p"], "seq_length": 128, "global_batch_size": 16}
PER_PASS = {"last_physical_to_logical_map": [[0, 1, 0]], "records": [{"global_physical_count": [[1, 2, 3]]}]}


@cache
def problem():
    return problem_of(load_cases()["bal06"])


def loads(path):
    found = read_windows([path], Hints(megatron=RunLayout(ep=1, pp=1)))[0].loads
    assert found.ndim == 2 and np.isfinite(found).all() and found.min() >= 0 and found.any()


def expert_map(path):
    given = read_map(path, 2)
    assert all(len(str(fault)) < 300 for fault in given.violations(given.least_experts(), nodes=2, groups=2))


def flags(path):
    text = read_text(path)
    return readers()[trainer_of(path, text) or "megatron"].read(path, text)


def examples(path):
    assert all(batch.rows.min(initial=0) >= 0 for batch in ExampleReader(path, 1))


def stages(form):
    return lambda path: problem().peak_memory_mb(form.read_assignment(path, problem()))


# A sample is a file's text, a tree to save as JSON, or the path of a file in the project.
SAMPLES = {
    "matrix.csv": (loads, "Loads\n5,1,0,4\n2,3.5,4,1\n"),
    "columns.csv": (loads, "step;layer;e0;e1;cv\n1;0;2;1,5;x\n1;1;2;3;\n2;0;3;0;4\n"),
    "rank0.csv": (loads, "layer_id,expert_id,count\n0,0,5\n0,1,1\n1,0,2\n"),
    "lists.json": (loads, [[5, 1], [2, 4]]),
    "keys.json": (loads, {"model": "m", "scores": {"0": {"0": 5, "1": 1}, "1": [2, 4]}}),
    "stat.json": (loads, {"rank": 0, "logical_count": [[[5, 1], [2, 4]]]}),
    "per_pass.json": (loads, PER_PASS),
    "rank0.jsonl": (loads, '{"layer": 0, "tpe": [[1, 2], [3, 4]]}\n{"layer": 1, "tpe": [[5, 6]]}\n'),
    "ascend.json": (expert_map, ascend_map.map_text([[[0, 1], [2, 3]], [[3, 1], [2, 0]]])),
    "placement.json": (expert_map, ascend_placement.map_text([[0, 1, 2, 0], [2, 1, 0, 1]], 2, 3)),
    "sglang.json": (expert_map, {"physical_to_logical_map": [[0, 1, 2, 3], [3, 2, 1, 0]]}),
    "all_reduce.log": (read_log, Path("examples/calibrate/all_reduce.log")),
    "config.json": (lambda path: hugging_face.read_config(path, "m"), MOE),
    "gemms.csv": (lambda path: deepflow.read_gemms(path, None), "# mine\nm,k,n\n64,32,16\n8,8,8\n"),
    "chip.yaml": (deepflow.read_hardware, Path("examples/gemms/chip.yaml")),
    "layers.json": (sapp.read_layers, Path("examples/balance/layers.json")),
    "pipeline.yaml": (sapp.read_config, Path("examples/balance/pipeline.yaml")),
    "mindformers.yaml": (stages(mindformers), "offset: [[1, 0, 0, -1]]\nrecompute_config: {recompute: 2}\n"),
    "result.json": (stages(assignment), {"assignment": {"decoder": {"none": [[9, 8, 8, 7]]}}}),
    "launch.sh": (flags, Path("examples/launch/llama3_70b.sh")),
    "layout.txt": (flags, f"{FLAGS}--pipeline-model-parallel-layout 'Et*3|(tt|)*2tL'"),
    "flags.json": (flags, [*FLAGS.split(), "--noop-layers", "7", "--num-layer-list", "3,5"]),
    "train.log": (flags, "".join(f"  {name} ..... {value}\n" for name, value in LOGGED.items())),
    "clicks.csv": (examples, "Label,I1,C1,C2\n0,1.5,26,3\n1,-1,27,\n"),
    "criteo.txt": (examples, ("\t".join(["1", *["5"] * 13, *["68fd1e64"] * 26]) + "\n") * 2),
    "examples.jsonl": (examples, '{"sparse": [26, 3]}\n{"sparse": [[27.0, 1], null]}\n'),
    "sizes.txt": (read_table_sizes, "rows\n1460\n583\n3\n"),
}


def saved(folder, name):
    sample = SAMPLES[name][1]
    if isinstance(sample, Path):
        shutil.copy(ROOT / sample, folder / name)
    else:
        (folder / name).write_text(sample if isinstance(sample, str) else json.dumps(sample))
    return folder / name


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_fuzzed_text(tmp_path, name):
    fuzz(saved(tmp_path, name), SAMPLES[name][0])


def test_fuzzed_npy(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[5.0, 1], [2, 4]]))
    fuzz(tmp_path / "a.npy", loads)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("is_zip", [True, False])
def test_fuzzed_torch_file(tmp_path, is_zip):
    torch = pytest.importorskip("torch")
    tree = {"loads": [torch.tensor([5, 1]), torch.tensor([2.0, 4], dtype=torch.bfloat16)]}
    torch.save(tree, tmp_path / "a.pt", _use_new_zipfile_serialization=is_zip)
    fuzz(tmp_path / "a.pt", loads, ROUNDS // 2)
