"""Tokenizers of every kind, as model folders. The SentencePiece and Tekken files come with mistral-common."""

import atexit
import json
import shutil
import tempfile
from functools import cache
from importlib.resources import files
from pathlib import Path

from callgate_router.checkpoint import locate
from callgate_router.config.loading import parse_config
from callgate_router.model import Model
from tests.models import GRANITE, SMOLLM

MISTRAL_DATA = Path(str(files("mistral_common") / "data"))
MISTRAL_V3 = "mistral_instruct_tokenizer_240323.model.v3"
MISTRAL_FILES = sorted(path.name for path in MISTRAL_DATA.iterdir() if ".model" in path.name or "tekken" in path.name)
CHATML = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# As InternLM's is: Python code around a SentencePiece file, with markers in the place of pieces that it has.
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
        return {self.convert_ids_to_tokens(id): id for id in range(self.vocab_size)} | self.added_tokens_encoder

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


def _folder(**contents):
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    for name, content in ({"config.json": {"max_position_embeddings": 200_000}} | contents).items():
        if isinstance(content, Path):
            shutil.copy(content, folder / name)
        else:
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def _sentencepiece(first_id, strips=False, code=None, **settings):
    tokens = {0: "<unk>", 1: "<s>", 2: "</s>"} | dict(enumerate(_MARKERS, first_id))
    flags = {"special": True, "normalized": False, "single_word": False}
    added = {
        id: flags | {"content": text, "lstrip": strips and "end" in text, "rstrip": strips and "start" in text}
        for id, text in tokens.items()
    }
    named = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    config = named | {"added_tokens_decoder": added, "chat_template": CHATML, "tokenizer_class": "LlamaTokenizer"}
    contents = {"tokenizer.model": MISTRAL_DATA / "tokenizer.model.v1", "tokenizer_config.json": config | settings}
    return _folder(**contents, **({"own.py": code} if code else {}))


@cache
def folder(kind):
    match kind:
        case "granite" | "smollm":
            return locate({"granite": GRANITE, "smollm": SMOLLM}[kind], None)
        case "sentencepiece":
            return _sentencepiece(32000, legacy=False)
        case "legacy":
            return _sentencepiece(32000, legacy=True)
        case "stripping":
            return _sentencepiece(32000, strips=True, legacy=False)
        case "custom":
            own = {"auto_map": {"AutoTokenizer": ["own.OwnTokenizer", None]}, "tokenizer_class": "OwnTokenizer"}
            return _sentencepiece(31995, code=CUSTOM_CODE, **own)
        case "v11" | "v13":
            return _folder(**{"tekken.json": _later_tekken(kind)})
        case _:
            return _folder(**{kind: MISTRAL_DATA / kind})


def _later_tekken(version):
    """The wheel has no file of these versions, so this is a small one with their control tokens."""
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    data = json.loads((MISTRAL_DATA / "tekken_240718.json").read_bytes())
    names = [token["token_str"].value for token in Tekkenizer.DEPRECATED_SPECIAL_TOKENS] + ["[ARGS]", "[CALL_ID]"]
    names += ["[THINK]", "[/THINK]"] if version == "v13" else []
    config = data["config"] | {"version": version, "default_vocab_size": 9000}
    special = [{"rank": rank, "token_str": name, "is_control": True} for rank, name in enumerate(names)]
    return {"config": config, "vocab": data["vocab"][:8000], "special_tokens": special}


HUGGING_FACE = ["granite", "smollm", "sentencepiece", "legacy", "stripping", "custom"]


def keys(kind):
    return {"model": str(folder(kind)), "trust_remote_code": kind == "custom"}


def load(kind, **more):
    return Model(parse_config({"models": [keys(kind) | more]}).models[0])
