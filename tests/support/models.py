"""The models that tests use. Run as a module, it prepares them, since tests have no network.

`GRANITE` is a real chat model that calls tools. `SMALL` is a folder that is made here from
`DISTILGPT2`. It loads quickly and has a chat template without tools, but it cannot really chat.
`TINY_VISION` is made here too, with random weights. It sees images and its template has tools.

The flag --thorough also fetches the models that only `make thorough` and the benchmarks use.
"""

import sys
import tempfile
from pathlib import Path

from callgate_router.models.files import locate
from tests.support.vision_model import make_vision_model

GRANITE = "ibm-granite/granite-4.0-350m"
DISTILGPT2 = "distilbert/distilgpt2"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
_MADE_HERE = Path.home() / ".cache" / "callgate"
SMALL = str(_MADE_HERE / "small-chat-model-1")
TINY_VISION = str(_MADE_HERE / "tiny-vision-model-1")

_CONTEXT_LENGTH = 8192
_CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def download(name):
    locate(name, None)
    return locate(name, None, ["*.safetensors"])


def make_small_model(source, target):
    """Give GPT-2 ChatML's markers and a longer context, and save it in the folder `target`."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

    tokenizer = AutoTokenizer.from_pretrained(source, model_max_length=_CONTEXT_LENGTH)
    tokenizer.add_special_tokens(
        {"eos_token": "<|im_end|>", "additional_special_tokens": ["<|im_start|>"]}
    )
    tokenizer.chat_template = _CHATML

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(source)
    model.resize_token_embeddings(len(tokenizer))
    positions = model.transformer.wpe.weight
    repeated = positions.repeat(_CONTEXT_LENGTH // len(positions), 1)
    model.transformer.wpe = torch.nn.Embedding.from_pretrained(repeated.detach())
    model.config.update(
        {
            "n_positions": _CONTEXT_LENGTH,
            "n_ctx": _CONTEXT_LENGTH,
            "eos_token_id": tokenizer.eos_token_id,
            "task_specific_params": None,
        }
    )
    model.generation_config = GenerationConfig(eos_token_id=tokenizer.eos_token_id)

    tokenizer.save_pretrained(target)
    model.to(torch.bfloat16).save_pretrained(target)


def make_once(make, source, target):
    """The folder appears only when it is whole."""
    if not Path(target).exists():
        _MADE_HERE.mkdir(parents=True, exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(dir=_MADE_HERE))
        make(source, unfinished)
        unfinished.chmod(0o755)
        unfinished.rename(target)


if __name__ == "__main__":
    for name in (
        GRANITE,
        EMBEDDER,
        RERANKER,
        *([SMOLVLM, SMOLLM] if "--thorough" in sys.argv else []),
    ):
        download(name)
    distilgpt2 = download(DISTILGPT2)
    make_once(make_small_model, distilgpt2, SMALL)
    make_once(make_vision_model, distilgpt2, TINY_VISION)
