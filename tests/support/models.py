"""The models that tests use. Run as a module, it prepares them, since tests have no network.

`GRANITE` is a real chat model that calls tools. `SMALL` is a folder that is made here from
`DISTILGPT2`. It loads quickly and has a chat template without tools, but it cannot really chat.
"""

import tempfile
from pathlib import Path

from callgate_router.models.checkpoint import locate

GRANITE = "ibm-granite/granite-4.0-350m"
DISTILGPT2 = "distilbert/distilgpt2"
SMALL = str(Path.home() / ".cache" / "callgate" / "small-chat-model-1")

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

    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = Path(tempfile.mkdtemp(dir=target.parent))
    tokenizer.save_pretrained(unfinished)
    model.to(torch.bfloat16).save_pretrained(unfinished)
    unfinished.chmod(0o755)
    unfinished.rename(target)


if __name__ == "__main__":
    download(GRANITE)
    distilgpt2 = download(DISTILGPT2)
    if not Path(SMALL).exists():
        make_small_model(distilgpt2, Path(SMALL))
