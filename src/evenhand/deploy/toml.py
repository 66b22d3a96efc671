"""Writes a federation file. The standard library only reads TOML."""

import json
import re
from collections.abc import Mapping
from typing import Any


def federation_text(top: Mapping[str, Any], sites: Mapping[str, Mapping[str, Any]]) -> str:
    tables = (f"\n[sites.{_key(name)}]\n{_lines(table)}" for name, table in sites.items())
    return _lines(top) + "".join(tables)


def _lines(table: Mapping[str, Any]) -> str:
    return "".join(f"{pair}\n" for pair in _pairs(table))


def _pairs(table: Mapping[str, Any]) -> list[str]:
    return [f"{_key(key)} = {_value(value)}" for key, value in table.items() if value is not None]


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_pairs(value))} }}" if value else "{}"
    # TOML reads JSON's text, numbers and lists, except for a bare DEL character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
