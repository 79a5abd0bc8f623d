import json
import re
from pathlib import Path

import pytest

from simlib import InputError
from simlib.formats.launch.trainer import readers, trainer_of

BASE = "--num-layers 16 --hidden-size 512 --num-attention-heads 8 --bf16 --pipeline-model-parallel-size 4"
LOGGED = {
    "num_layers": 16,
    "hidden_size": 512,
    "num_attention_heads": 8,
    "bf16": True,
    "fp16": False,
    "add_bias_linear": False,
    "accumulate_allreduce_grads_in_fp32": True,
    "overlap_p2p_comm": False,
    "context_parallel_size": 2,
    "cp_comm_type": ["a2a"],
    "world_size": 64,
    "num_experts": None,
    "lr": 0.001,
    "cpu_offloading": True,
}


def read(text):
    path = Path("run.sh")
    reading = readers()[trainer_of(path, text)].read(path, text)
    return reading.keys, re.findall(r"--\S+", " ".join(reading.warnings))


def test_absent_flags_have_megatrons_defaults():
    keys, unread = read(f"{BASE} --max-position-embeddings 1024 --swap-attention")
    wanted = {"ffn_hidden": 2048, "norm": "layer", "learned_positions": 1024, "tied_embeddings": True}
    assert {name: keys[f"model.{name}"] for name in wanted} == wanted
    assert unread == ["--swap-attention"]


def test_a_log():
    rows = [f"[rank0]:  {name} {'.' * (48 - len(name))} {value}" for name, value in LOGGED.items()]
    keys, unread = read("\n".join(["it's a log", *rows, "-- end of arguments --", "hidden_size .... 1"]))
    assert (keys["devices"], keys["model.hidden"], keys["model.linear_bias"]) == (64, 512, False)
    assert (keys["parallelism.cp_algo"], keys["framework.reduce_bytes"]) == ("ulysses", 4)
    assert "framework.p2p_overlap" not in keys
    assert unread == ["--cpu-offloading"]


@pytest.mark.parametrize(
    "text",
    [
        BASE.replace(" ", "\n"),
        "My flags\n\n" + BASE.replace(" --", " \\\n  --").replace("s 16", "s=16"),
        f'N=16\nARGS="\n{BASE.replace("16", "${N}")}\n"\nUNUSED="--fp16"\npython train.py $ARGS | tee log',
        f'A=(\n{BASE} # it\'s all\n)\nmkdir --parents $OUT\ntorchrun train.py "${{A[@]}}" "$@"',
    ],
)
def test_every_way_to_write_the_flags_gives_one_job(text):
    assert read(text) == read(BASE)


@pytest.mark.parametrize(
    ("words", "stages"),
    [
        ("--decoder-first-pipeline-num-layers 3 --decoder-last-pipeline-num-layers 3", [3, 5, 5, 3]),
        ("--num-layers 15 --account-for-loss-in-pipeline-split", [4, 4, 4, 3]),
        ("--noop-layers 0,14,15", [3, 4, 4, 2]),
        ("--pipeline-num-transformer-layers [[1,2],[2,3],[2,2],[3,1]]", [1, 2, 2, 3, 2, 3, 2, 1]),
        ("--pipeline-model-parallel-layout 'Et*6|(ttttt|)*2,L'", [6, 5, 5, 0]),
    ],
)
def test_uneven_stages(words, stages):
    keys, _ = read(f"{BASE} {words}")
    assert (keys["parallelism.stages"], keys["model.layers"]) == (stages, sum(stages))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"{BASE}\n--seq-length $SEQ", r"line 2: --seq-length depends on \$SEQ, which is never set"),
        (f"python a.py {BASE} $(cat more)", "cat more"),
        (f"{BASE} --seq-length $(echo 8)", "a script is not run"),
        (f"S=8\nif [ -f x ]; then S=4; fi\npython a.py {BASE} --seq-length $S", "line 2.*script.S="),
        (f"{BASE} --seq-length many", "--seq-length many"),
        (f"{BASE} --num-layer-list 4,4,4,5", "17 layers"),
        (f"{BASE} --num-experts 8 --moe-layer-freq [0,1]*3", "--moe-layer-freq"),
        (f"{BASE} --pipeline-model-parallel-layout '(tttt)*99999'", "layout"),
        (f"python a.py {BASE}\npython b.py {BASE}", "lines 1 and 2"),
        (f"{BASE} 'open", "never closed"),
        ("A=--x\n" + "A=$A$A\n" * 40, "at most"),
        ("--hidden-size 8", "--num-layers"),
        (BASE.replace("--bf16", "--bf16 \u2014swiglu"), "typeset dash"),
        (f"{BASE} --hidden-dropout 0,0", "decimal point"),
        ('["--num-layers", "8",]', "mend the JSON"),
        pytest.param("A=(--" + "x " * 2**15 + "x)", "32,768 words", id="words"),
    ],
)
def test_bad_flags_are_named(text, named):
    with pytest.raises(InputError, match=named):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(BASE.split(), indent=1),
        f"cd $HOME && python pretrain_gpt.py {BASE}",
        f'srun --output=$LOGS/%j bash -c "cd $HOME; python pretrain_gpt.py \\\n {BASE} 2>&1 | tee $LOG"',
        f'options="{BASE}"\nrun="python -u $DIR/pretrain_gpt.py $options"\nsrun -l sh -c "${{run}}"',
        f'run="python pretrain_gpt.py {BASE}"\neval "$run"',
    ],
)
def test_a_wrapped_command_is_the_bare_one(text):
    assert read(text) == read(BASE)


def test_chunks_that_do_not_divide_the_layers_name_their_flag():
    with pytest.raises(InputError, match="line 1: --num-layers-per-virtual-pipeline-stage 5"):
        read(f"{BASE} --num-layers-per-virtual-pipeline-stage 5")


@pytest.mark.parametrize(
    ("nodes", "per_node", "devices"), [("2:2", 8, 16), ("1:4", 8, None), (2, "gpu", None), ("$N", 8, None)]
)
def test_what_only_the_launch_settles_leaves_devices_to_the_user(nodes, per_node, devices):
    keys, _ = read(f"torchrun --nnodes={nodes} --nproc_per_node {per_node} a.py {BASE}")
    assert keys.get("devices") == devices


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("--swiglu False --sequence_parallel=true", "--sequence-parallel"),
        ("--seq-length 8 --position-embedding-type Learned_Absolute", "--seq-length 8"),
        ("--hidden-dropout 0e0 --attention-dropout .0", "--hidden-dropout 0 --attention-dropout 0"),
        (
            "--recompute-granularity FULL --recompute-method Block",
            "--recompute-granularity full --recompute-method block",
        ),
    ],
)
def test_other_spellings_of_a_value(typed, clean):
    assert read(f"{BASE} {typed}") == read(f"{BASE} {clean}")


@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [
        ("--activations-checkpoint-method uniform", "parallelism.recompute", "full"),
        (
            "--activations-checkpoint-method block --activations-checkpoint-num-layers 3",
            "parallelism.recompute_layers",
            3,
        ),
        ("--attention-head-type multiquery", "model.kv_heads", 1),
        ("--attention-head-type multiquery --n-head-kv 2", "model.kv_heads", 2),
        ("--swiglu --intermediate-size 1376", "model.ffn_hidden", 1376),
        ("--attention-head-type multihead", "model.kv_heads", None),
    ],
)
def test_the_names_of_older_releases_and_of_forks_are_read(flags, key, value):
    keys, unread = read(f"{BASE} {flags}")
    assert (keys[key], unread) == (value, [])
