import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from simlib.formats.experts import ascend_map, checkpoint, sglang

EXPERTS = 12
ORDERS = [[7, 8, 6, 0, 2, 1, 11, 9, 10, 4, 5, 3], [3, 4, 5, 10, 11, 9, 1, 2, 0, 8, 7, 6]]
"""Both keep groups of three together, and neither is its own inverse."""
MIXING = [[*range(1, EXPERTS), 0]] * 2
SIZES = {
    "vocab_size": 32,
    "hidden_size": 16,
    "intermediate_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_experts_per_tok": 2,
}
MODELS = {
    "mixtral": {"num_local_experts": EXPERTS},
    "qwen3_moe": {"num_experts": EXPERTS, "moe_intermediate_size": 8},
    "deepseek_v3": {
        "n_routed_experts": EXPERTS,
        "moe_intermediate_size": 8,
        "n_group": 4,
        "topk_group": 1,
        "num_hidden_layers": 3,
        "first_k_dense_replace": 1,
        "q_lora_rank": 8,
        "kv_lora_rank": 8,
    },
    "gpt_oss": {"num_local_experts": EXPERTS, "head_dim": 8},
    "llama4_text": {"num_local_experts": EXPERTS, "head_dim": 8, "intermediate_size_mlp": 8},
    "granitemoe": {"num_local_experts": EXPERTS},
}
BLOCK = "model.layers.1.mlp."


def tiny_model(kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | MODELS[kind])
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for tensor in model.state_dict().values():
        tensor.normal_(std=0.5)
    return model


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder).eval()


def logits(model):
    with torch.no_grad():
        return model(torch.arange(32)[None]).logits


def own_map(rows=ORDERS):
    return json.dumps({"format_version": 1, "placement": rows})


def permute(run_cli, text=None, to="new"):
    Path("map.json").write_text(text or own_map())
    return run_cli("permute", "checkpoint=old", "map=map.json", f"to={to}")


def noise(dtype, *shape):
    return torch.randint(100, (*shape, dtype.itemsize), dtype=torch.uint8).view(dtype).reshape(shape)


def raw(tensor):
    return tensor.dtype, tensor.shape, tensor.flatten().view(torch.uint8).tolist()


def save_deepseek(changes=None, prediction="model.layers.3", **config):
    """Save a dense layer, two MoE layers and a prediction layer, with fp8 experts and bf16 routers."""
    torch.manual_seed(0)
    tensors = {"model.layers.0.mlp.gate_proj.weight": noise(torch.bfloat16, EXPERTS, 4)}
    for layer in ("model.layers.1", "model.layers.2", prediction):
        tensors[f"{layer}.mlp.gate.weight"] = noise(torch.bfloat16, EXPERTS, 4)
        tensors[f"{layer}.mlp.gate.e_score_correction_bias"] = noise(torch.float32, EXPERTS)
        tensors[f"{layer}.mlp.shared_experts.up_proj.weight"] = noise(torch.bfloat16, EXPERTS, 4)
        for expert in range(EXPERTS):
            tensors[f"{layer}.mlp.experts.{expert}.up_proj.weight"] = noise(torch.float8_e4m3fn, 3, 5)
            tensors[f"{layer}.mlp.experts.{expert}.up_proj.weight_scale_inv"] = noise(torch.float32, 1, 1)
    tensors |= {BLOCK + name: tensor for name, tensor in (changes or {}).items()}
    tensors = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    Path("old").mkdir()
    save_file(tensors, "old/model.safetensors", metadata={"format": "pt"})
    Path("old/config.json").write_text(json.dumps({"num_hidden_layers": 3, "n_group": 4} | config))
    return tensors


def assert_refused(run, message):
    assert run.code == 2 and message in run.stderr, run.stderr
    assert {path.name for path in Path().iterdir()} == {"old", "map.json"}


@pytest.mark.parametrize(
    ("kind", "saving"),
    [
        *((kind, {"max_shard_size": "8KB"}) for kind in MODELS),
        ("mixtral", {}),
        ("deepseek_v3", {"save_original_format": False}),
    ],
)
def test_the_experts_move_and_the_logits_stay(run_cli, kind, saving):
    before = tiny_model(kind)
    before.save_pretrained("old", **saving)
    assert permute(run_cli).result["moved_experts"] == 24
    after = load("new")
    torch.testing.assert_close(logits(after), logits(before))

    old, new = before.state_dict(), after.state_dict()
    stacks = [name for name in old if name.endswith(".experts.down_proj")]
    for name, order in zip(stacks, ORDERS, strict=True):
        assert torch.equal(new[name], old[name][order])
    assert {path.name for path in Path("new").iterdir()} == {path.name for path in Path("old").iterdir()}
    if "max_shard_size" in saving:
        shard_of = {name: path.name for path in Path("new").glob("*.safetensors") for name in load_file(path)}
        assert json.loads(Path("new", checkpoint.INDEX_FILE).read_text())["weight_map"] == shard_of


def test_mixing_the_groups_is_refused_because_it_changes_the_logits(run_cli):
    before = tiny_model("deepseek_v3")
    before.save_pretrained("old")
    assert_refused(permute(run_cli, own_map(MIXING)), "slots 0 to 2 mix the router's groups 0 and 1")

    config = Path("old/config.json").read_text()
    Path("old/config.json").write_text(json.dumps(json.loads(config) | {"topk_group": 4}))
    assert permute(run_cli, own_map(MIXING)).code == 0
    Path("new/config.json").write_text(config)
    assert (logits(load("new")) - logits(before)).abs().max() > 0.01


@pytest.mark.parametrize("prediction", ["model.layers.3", "mtp.layers.0"])
@pytest.mark.parametrize(
    ("text", "moves_prediction"),
    [
        (own_map(), False),
        (own_map([*ORDERS, ORDERS[0]]), True),
        (ascend_map.map_text(np.reshape(ORDERS, (2, 4, 3)).tolist()), False),
        (sglang.map_text({1: ORDERS[0], 2: ORDERS[1]}, 3, EXPERTS), False),
    ],
    ids=["own", "own with prediction", "ascend", "sglang"],
)
def test_every_byte_goes_where_the_map_says(run_cli, monkeypatch, prediction, text, moves_prediction):
    monkeypatch.setattr(checkpoint, "_CHUNK_BYTES", 7)
    stacked = {
        "experts.down_proj_blocks": noise(torch.uint8, EXPERTS, 3, 2, 16),
        "experts.down_proj_scales": noise(torch.uint8, EXPERTS, 3, 2),
        "gate.weight_scale": noise(torch.float32, EXPERTS, 1),
    }
    old = save_deepseek(stacked | {"experts.down_proj_input_scale": noise(torch.float32)}, prediction)
    orders = {BLOCK: ORDERS[0], "model.layers.2.mlp.": ORDERS[1]}
    orders |= {f"{prediction}.mlp.": ORDERS[0]} if moves_prediction else {}
    expected = {name: raw(tensor) for name, tensor in old.items()}
    expected |= {BLOCK + name: raw(tensor[ORDERS[0]]) for name, tensor in stacked.items()}
    for block, order in orders.items():
        for name in ("gate.weight", "gate.e_score_correction_bias"):
            expected[block + name] = raw(old[block + name][order])
        for slot, expert in enumerate(order):
            for part in ("up_proj.weight", "up_proj.weight_scale_inv"):
                expected[f"{block}experts.{slot}.{part}"] = raw(old[f"{block}experts.{expert}.{part}"])

    assert permute(run_cli, text).result["unchanged"] == [f"{prediction}.mlp"] * (not moves_prediction)
    assert {name: raw(tensor) for name, tensor in load_file("new/model.safetensors").items()} == expected
    assert [raw(tensor) for tensor in map(load_file("old/model.safetensors").get, old)] == [
        raw(tensor) for tensor in old.values()
    ]


def test_the_maps_that_export_and_place_write_are_taken(run_cli):
    tiny_model("mixtral").save_pretrained("old")
    np.savetxt("loads.csv", np.square(ORDERS) + 1, fmt="%d", delimiter=",")
    job = ["model=hf", "model.path=old", "devices=4", "train.seq_len=64", "routing.loads=loads.csv"]
    layout = ["parallelism.ep=4", "parallelism.placement=global"]
    assert run_cli("export", "to=megatron", *job, *layout, "output_dir=export").result
    assert run_cli("place", "loads=loads.csv", "devices=4", "output_dir=place").result
    for at, path in enumerate(["export/expert_map.json", *Path("place").glob("experts.*.json")]):
        assert run_cli("permute", "checkpoint=old", f"map={path}", f"to=new{at}").result["moved_experts"]
    assert at >= 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (own_map([[*row, 5] for row in ORDERS]), "layer 0 has 2 copies of expert 5"),
        (own_map(ORDERS[:1]), "has 1 MoE layers, and the checkpoint has 2 (3 with"),
        (own_map([[1, 0]] * 2), "has 2 experts, numbered up to 1, and the checkpoint has 12"),
        (own_map([list(range(1, 13))] * 2), "numbered up to 12"),
        (own_map([[-1], [0]]), "layer 0: an expert is -1"),
        (own_map([1, 2]), "a list of experts for each MoE layer"),
        (json.dumps({"format_version": 99, "placement": ORDERS}), "a later release"),
        ("[1]", "is no map of experts"),
        (sglang.map_text(dict(enumerate(ORDERS)), 2, EXPERTS), "with first_layer=1"),
        (sglang.map_text(dict(enumerate(ORDERS)), 3, EXPERTS), "layer 0, which is dense"),
    ],
    ids=lambda value: value[:24],
)
def test_a_map_that_does_not_fit_is_refused(run_cli, text, message):
    save_deepseek()
    assert_refused(permute(run_cli, text), message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gate.tid2eid": torch.zeros(32, 2)}, "mlp.gate.tid2eid is in a MoE block"),
        ({"experts.mlp.w1": torch.zeros(EXPERTS, 2)}, "mlp.experts.mlp.w1 is in a MoE block"),
        ({"gate.weight_scale_inv": torch.zeros(2, 1)}, "has the shape [2, 1]"),
        ({"gate.weight": None}, "has no router"),
        ({"gate.weight": torch.zeros(24, 1)}, "has a packed router"),
        ({"experts.12.up_proj.weight": torch.zeros(1)}, "experts.12 is there"),
        ({"experts.5.up_proj.weight_scale_inv": None}, "differ in up_proj.weight_scale_inv"),
    ],
)
def test_a_block_that_is_not_understood_is_refused(run_cli, changes, message):
    save_deepseek(changes)
    assert_refused(permute(run_cli), message)


def test_the_groups_of_a_multimodal_model_are_read_from_its_text_config(run_cli):
    save_deepseek(n_group=None, text_config={"n_group": 4})
    assert_refused(permute(run_cli, own_map(MIXING)), "n_group=4")


def test_a_damaged_checkpoint_is_refused(run_cli):
    save_deepseek()
    shard = Path("old/model.safetensors").rename("old/1.safetensors")
    assert_refused(permute(run_cli), "is no folder with model.safetensors")
    for listed, message in [
        ("2.safetensors", "2.safetensors: No such file"),
        ("../old/1.safetensors", "a file beside the index"),
        ("1.safetensors", "lacks lm_head.weight"),
    ]:
        Path("old", checkpoint.INDEX_FILE).write_text(json.dumps({"weight_map": {"lm_head.weight": listed}}))
        assert_refused(permute(run_cli), message)
    shard.write_bytes(shard.read_bytes()[:-1])
    assert_refused(permute(run_cli), "is no whole safetensors file")


def test_nothing_is_replaced_and_a_failed_run_leaves_nothing(run_cli, monkeypatch):
    save_deepseek()
    assert_refused(permute(run_cli, to="old"), "exists")
    assert_refused(permute(run_cli, to="old/new"), "is inside the checkpoint")

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    assert_refused(permute(run_cli), "No space left on device")
    usage = shutil.disk_usage(".")._replace(free=100)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    assert_refused(permute(run_cli), "choose another disk")


def test_other_files_are_copied_and_other_weights_are_not(run_cli):
    save_deepseek()
    for name in ("blob", "old/templates/tool.jinja", "old/original/model.pth", "old/.git/HEAD"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(name)
    Path("old/tokenizer.json").symlink_to("../blob")
    run = permute(run_cli)
    assert run.result["left_out"] == ["original/model.pth"] and "left out original/model.pth" in run.stderr
    copied = {str(path.relative_to("new")) for path in Path("new").rglob("*") if path.is_file()}
    assert copied == {"config.json", "model.safetensors", "templates/tool.jinja", "tokenizer.json"}
    assert Path("new/tokenizer.json").read_text() == "blob" and not Path("new/tokenizer.json").is_symlink()


def test_torch_is_not_needed(run_cli):
    save_deepseek()
    Path("map.json").write_text(own_map())
    probe = (
        "import sys; sys.modules['torch'] = None; from sweep.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    words = ["permute", "checkpoint=old", "map=map.json", "to=new"]
    run = subprocess.run([sys.executable, "-c", probe, *words], capture_output=True, text=True)
    assert run.returncode == 0 and "Moved 24 experts in 2 MoE layers" in run.stderr, run.stderr
