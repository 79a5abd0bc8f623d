import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from simlib import InputError
from simlib.formats.models.hugging_face import read_config
from tests.jobs import changed, job_of, run

SIZES = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
)


def config(family, *sizes, vocab, **others):
    return {"model_type": family, **dict(zip(SIZES, sizes, strict=False)), "vocab_size": vocab, **others}


LLAMA = config("llama", 16, 2048, 8192, 32, 8, vocab=128256, tie_word_embeddings=True)
LATENT = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
# Each model's shape, with the parameter count that is published for it.
PUBLISHED = {
    "Llama 3.2 1B": (LLAMA, 1_235_814_400),
    "GPT-2": (
        {
            "model_type": "gpt2",
            "n_layer": 12,
            "n_embd": 768,
            "n_head": 12,
            "n_positions": 1024,
            "vocab_size": 50257,
        },
        124_439_808,
    ),
    "GPT-NeoX 20B": (config("gpt_neox", 44, 6144, 24576, 64, vocab=50432), 20_554_567_680),
    "Qwen2.5 72B": (config("qwen2", 80, 8192, 29568, 64, 8, vocab=152064), 72_706_203_648),
    "Gemma 2 9B": (
        config("gemma2", 42, 3584, 14336, 16, 8, vocab=256000, sliding_window=4096),
        9_241_705_984,
    ),
    "Gemma 3 1B": (
        config("gemma3_text", 26, 1152, 6912, 4, 1, vocab=262144, sliding_window=512),
        999_885_952,
    ),
    "Mixtral": (
        config("mixtral", 32, 4096, 14336, 32, 8, vocab=32000, num_local_experts=8, num_experts_per_tok=2),
        46_702_792_704,
    ),
    "gpt-oss 20B": (
        config(
            "gpt_oss",
            24,
            2880,
            2880,
            64,
            8,
            vocab=201088,
            head_dim=64,
            num_local_experts=32,
            num_experts_per_tok=4,
        ),
        20_914_757_184,
    ),
    "Qwen3 30B": (
        config(
            "qwen3_moe",
            48,
            2048,
            6144,
            32,
            4,
            vocab=151936,
            head_dim=128,
            num_experts=128,
            num_experts_per_tok=8,
            moe_intermediate_size=768,
        ),
        30_532_122_624,
    ),
    "DeepSeek-V2-Lite": (
        config(
            "deepseek_v2",
            27,
            2048,
            10944,
            16,
            vocab=102400,
            **LATENT,
            n_routed_experts=64,
            n_shared_experts=2,
            num_experts_per_tok=6,
            moe_intermediate_size=1408,
            first_k_dense_replace=1,
        ),
        15_706_484_224,
    ),
    "LLaVA 1.5's text": (
        {"model_type": "llava", "text_config": {"model_type": "llama", "vocab_size": 32064}},
        6_738_939_904,
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(fields):
        (tmp_path / "config.json").write_text(json.dumps(fields))
        return read_config(tmp_path / "config.json", "mine").model

    return read


@pytest.mark.parametrize("name", PUBLISHED)
def test_parameter_counts_are_exact(name, read):
    fields, params = PUBLISHED[name]
    assert run(changed(job_of(), model=read(fields))).params == params


def test_sliding_windows_save_attention_on_their_own_layers(read):
    def time_s(**fields):
        model = read(PUBLISHED["Gemma 3 1B"][0] | fields)
        return run(changed(job_of(train__seq_len=32768), model=model)).breakdown_s["compute"]

    halves = ["sliding_attention", "full_attention"] * 13
    full_s, half_s, usual_s = time_s(sliding_window=None), time_s(layer_types=halves), time_s()
    assert (full_s - half_s) / (full_s - usual_s) == pytest.approx(13 / 22)  # every sixth of 26 is full


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mamba", "state_size": 16}, "'mamba' is not modelled, and its state_size"),
        ({"model_type": None}, "model_type is missing"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"num_hidden_layers": "16"}, "num_hidden_layers is '16'"),
        ({"num_hidden_layers": 10**6}, "from 1 to 10000"),
        ({"tie_word_embeddings": "no"}, "tie_word_embeddings"),
        ({"model_type": "mistral", "num_key_value_heads": None}, "num_key_value_heads is missing"),
        ({"num_local_experts": 8}, "num_local_experts"),
        ({"model_type": "llava"}, "text_config is missing"),
        ({"model_type": "qwen3_moe", "decoder_sparse_step": 0}, "decoder_sparse_step"),
        ({"model_type": "mistral", "sliding_window": 8, "layer_types": ["linear"] * 16}, "layer_types"),
    ],
)
def test_a_missing_or_wrong_field_is_named(changes, words, read):
    with pytest.raises(InputError, match=words):
        read(LLAMA | changes)


def test_a_folder_gives_a_job_that_repeats(run_cli, tmp_path):
    (tmp_path / "my [model]").mkdir()
    (tmp_path / "my [model]/config.json").write_text(json.dumps(LLAMA))
    first = run_cli("simulate", "model=hf", "model.path=my [model]", "output_dir=out", "plots=false").result
    assert f"model.path='{tmp_path}/my [model]'" in first["overrides"] and first["params"] == 1_235_814_400
    assert run_cli("simulate", *first["overrides"]).result == first == run_cli("simulate", "job=out").result
    assert "model.path" in run_cli("simulate", "model=hf").refusal()
    assert "add model=hf" in run_cli("simulate", "model.path=config.json").refusal()


def test_a_hub_name_is_fetched(tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.dumps(LLAMA).encode()
            self.send_response(200 if self.path.startswith("/us/mine/resolve/") else 404)
            for name, value in (("Content-Length", len(body)), ("ETag", '"1"'), ("X-Repo-Commit", "a" * 40)):
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    script = "import sweep\nfor name in ('mine', 'other'):\n"
    script += "    print(sweep.load_job('model=hf', f'model.path=us/{name}').model.hidden)"
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "NO_PROXY": "127.0.0.1",
        }
        done = subprocess.run(
            [sys.executable, "-c", script], env=os.environ | hub, capture_output=True, text=True
        )
        server.shutdown()
    assert done.stdout == "2048\n" and "InputError: model.path=us/other" in done.stderr
