"""Finding slips that YAML accepts, and that would give someone more access than was meant.

These checks read a file *as written*, with every value as text. Once it is parsed, a value that
was left blank can no longer be told from `null`, nor `200.000` from 200.
"""

import re
from collections.abc import Iterator
from typing import Any

from callgate_router.config.access import Limits
from callgate_router.config.section import respell_keys

_KEYS_THAT_CLOSE_THE_API = ("tenants", "tenants_file", "api_keys")
_KEYS_COMMENTED_OUT = re.compile(rb"(?P<kind>api|admin)[_-]keys:\s*#\s*[-\[]")
_DOTS_BETWEEN_THOUSANDS = re.compile(r"\d{1,3}\.\d{3}")


def check_for_slips(as_written: object, other_keys: dict[str, Any], text: bytes = b"") -> None:
    """Raise `ValueError` for the first slip.

    `other_keys` are the access keys set elsewhere, and `text` is the file, if there is one.
    """
    if not isinstance(as_written, dict):
        return
    keys = respell_keys(as_written)
    is_open = not any(keys.get(key) or other_keys.get(key) for key in _KEYS_THAT_CLOSE_THE_API)
    for key in ("tenants", "tenants_file"):
        if is_open and key in keys and _is_blank(keys[key]):
            raise ValueError(
                f"{key} has no value, which would let anyone in: give it one, or remove the key"
            )
    # A list of keys that is merely blank means none. One that had items may be a revocation.
    for found in _KEYS_COMMENTED_OUT.finditer(text):
        key = f"{found['kind'].decode()}_keys"
        opens_something = is_open if key == "api_keys" else not other_keys.get(key)
        if opens_something and _is_blank(keys.get(key)):
            raise ValueError(f"{key} has no value: give it one, or write [] if none is needed")
    tenants = keys.get("tenants")
    for index, tenant in enumerate(tenants if isinstance(tenants, list) else ()):
        for slip in _slips_of_tenant(tenant):
            raise ValueError(f"tenants[{index}].{slip}")


def _slips_of_tenant(tenant: object) -> Iterator[str]:
    if not isinstance(tenant, dict):
        return
    if "models" in tenant and _is_blank(tenant["models"]):
        yield "models has no value: write [] for no model, or remove the key for all models"
    keys = tenant.get("keys")
    for index, key in enumerate(keys if isinstance(keys, list) else ()):
        if isinstance(key, dict) and "expires" in key and _is_blank(key["expires"]):
            yield f"keys[{index}].expires has no value: give a date, or remove it"
    limits = tenant.get("limits")
    for name, value in respell_keys(limits if isinstance(limits, dict) else {}).items():
        if name not in Limits.model_fields:
            continue
        if _is_blank(value):
            yield f"limits.{name} has no value: give a number, or remove the key for no limit"
        elif _DOTS_BETWEEN_THOUSANDS.fullmatch(str(value)) and not name.startswith("cost"):
            yield f"limits.{name} has a dot in its number: write only the digits"
        elif str(value).lower() == "true":
            yield f"limits.{name} must be a number"


def _is_blank(value: object) -> bool:
    return value is None or value == ""
