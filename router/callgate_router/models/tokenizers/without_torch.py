"""Using the tokenizers of `transformers` in a process that runs no model."""

import sys


def hide_torch_from_transformers() -> None:
    """Have `transformers` act as if torch were not installed, which it is not in a router's image.

    It would otherwise import torch for any tokenizer, at a cost of over a second and 150 MiB. Other
    code can still import torch. Call this before anything has imported either.
    """
    if "torch" in sys.modules or "transformers" in sys.modules:
        return
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        from transformers.utils import is_torch_available

        is_torch_available()  # It remembers its answer.
    finally:
        del sys.modules["torch"]
