"""Model folders with a tokenizer of every kind, and no weights.

A `kind` is one of `HUGGING_FACE`, one of `MISTRAL_FILES`, or "v11" or "v13" for those versions of
Mistral's Tekken. The SentencePiece and Tekken files come with mistral-common.
"""

import atexit
import json
import shutil
import tempfile
from functools import cache
from importlib.resources import files
from pathlib import Path

from callgate_router.config.loading import parse_config
from callgate_router.models.files import locate
from callgate_router.models.model import Model
from tests.support.models import GRANITE, SMALL

HUGGING_FACE = ["granite", "small", "sentencepiece", "legacy", "stripping", "custom"]
MISTRAL_DATA = Path(str(files("mistral_common") / "data"))
MISTRAL_V3 = "mistral_instruct_tokenizer_240323.model.v3"
MISTRAL_FILES = sorted(
    path.name for path in MISTRAL_DATA.iterdir() if ".model" in path.name or "tekken" in path.name
)
CHATML = (
    "{{ bos_token }}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# A tokenizer like InternLM's: Python code around a SentencePiece file. Its markers take the ids of
# the file's last pieces.
CUSTOM_CODE = """
import sentencepiece
from transformers import PreTrainedTokenizer


class OwnTokenizer(PreTrainedTokenizer):
    vocab_files_names = {"vocab_file": "tokenizer.model"}

    def __init__(self, vocab_file, **options):
        self.pieces = sentencepiece.SentencePieceProcessor(model_file=vocab_file)
        super().__init__(**options)

    @property
    def vocab_size(self):
        return self.pieces.get_piece_size()

    def get_vocab(self):
        vocabulary = {self.convert_ids_to_tokens(id): id for id in range(self.vocab_size)}
        return vocabulary | self.added_tokens_encoder

    def _tokenize(self, text):
        return self.pieces.encode(text, out_type=str)

    def _convert_token_to_id(self, token):
        return self.pieces.piece_to_id(token)

    def _convert_id_to_token(self, id):
        return self.pieces.id_to_piece(id)

    def convert_tokens_to_string(self, tokens):
        return self.pieces.decode(tokens)
"""
_MARKERS = ["<|plugin|>", "<|action_end|>", "<|action_start|>", "<|im_end|>", "<|im_start|>"]
_SENTENCEPIECE_SIZE = 32000


@cache
def folder(kind):
    """Return the folder of a model with this kind of tokenizer. Tests must not change it."""
    match kind:
        case "granite":
            return locate(GRANITE, None)
        case "small":
            return locate(SMALL, None)
        case "sentencepiece":
            return _sentencepiece_folder(legacy=False)
        case "legacy":
            return _sentencepiece_folder(legacy=True)
        case "stripping":
            return _sentencepiece_folder(markers_strip_spaces=True, legacy=False)
        case "custom":
            return _sentencepiece_folder(
                first_marker_id=_SENTENCEPIECE_SIZE - len(_MARKERS),
                code=CUSTOM_CODE,
                auto_map={"AutoTokenizer": ["own.OwnTokenizer", None]},
                tokenizer_class="OwnTokenizer",
            )
        case "v11" | "v13":
            return _temporary_folder({"tekken.json": _small_tekken(kind)})
        case _:
            return _temporary_folder({kind: MISTRAL_DATA / kind})


def keys(kind):
    """Return the configuration keys of a model with this kind of tokenizer."""
    return {"model": str(folder(kind)), "trust_remote_code": kind == "custom"}


def load(kind, **more):
    """Return a `Model` with this kind of tokenizer, and `more` configuration keys."""
    return Model(parse_config({"models": [keys(kind) | more]}).models[0])


def _temporary_folder(contents):
    """Make a model's folder. Each file's content is a path to copy, a text, or a JSON value."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    contents = {"config.json": {"max_position_embeddings": 200_000}} | contents
    for name, content in contents.items():
        if isinstance(content, Path):
            shutil.copy(content, folder / name)
        else:
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def _sentencepiece_folder(
    first_marker_id=_SENTENCEPIECE_SIZE, markers_strip_spaces=False, code=None, **settings
):
    """Make a SentencePiece model with ChatML's markers. `settings` go in tokenizer_config.json."""
    tokens = {0: "<unk>", 1: "<s>", 2: "</s>"} | dict(enumerate(_MARKERS, first_marker_id))
    added_tokens = {
        id: {
            "content": text,
            "special": True,
            "normalized": False,
            "single_word": False,
            "lstrip": markers_strip_spaces and "end" in text,
            "rstrip": markers_strip_spaces and "start" in text,
        }
        for id, text in tokens.items()
    }
    config = {
        "unk_token": "<unk>",
        "bos_token": "<s>",
        "eos_token": "</s>",
        "added_tokens_decoder": added_tokens,
        "chat_template": CHATML,
        "tokenizer_class": "LlamaTokenizer",
    }
    contents = {
        "tokenizer.model": MISTRAL_DATA / "tokenizer.model.v1",
        "tokenizer_config.json": config | settings,
    }
    if code:
        contents["own.py"] = code
    return _temporary_folder(contents)


def _small_tekken(version):
    """Return a small tekken.json of a version that mistral-common ships no file of."""
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    shipped = json.loads((MISTRAL_DATA / "tekken_240718.json").read_bytes())
    names = [token["token_str"].value for token in Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
    names += ["[ARGS]", "[CALL_ID]"]
    if version == "v13":
        names += ["[THINK]", "[/THINK]"]
    special_tokens = [
        {"rank": rank, "token_str": name, "is_control": True} for rank, name in enumerate(names)
    ]
    return {
        "config": shipped["config"] | {"version": version, "default_vocab_size": 9000},
        "vocab": shipped["vocab"][:8000],
        "special_tokens": special_tokens,
    }
