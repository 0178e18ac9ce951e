"""The suite file's JSON Schema. Its types are the records', and its texts the manual's.

It takes the short forms that the loader takes, but keys and choices only in their plain spelling.
"""

import re
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from farm.records.delegates import BUILT_IN
from farm.records.metrics import METRICS
from farm.records.suites import Suite
from farm.suite import keys, shorthand

Schema = dict[str, Any]
_TEXT: Schema = {"type": "string"}


class _AsTyped(GenerateJsonSchema):
    """Pydantic's schemas, adapted to what a TOML file can hold."""

    def function_plain_schema(self, schema: Any) -> Schema:
        return dict(_TEXT)  # A file is given by its path.

    def str_schema(self, schema: Any) -> Schema:
        return {**super().str_schema(schema), "type": ["string", "number", "boolean"]}

    def tuple_schema(self, schema: Any) -> Schema:
        made = super().tuple_schema(schema)
        return _one_or_list(made["items"]) if "items" in made else made

    def default_schema(self, schema: Any) -> Schema:
        made = self.generate_inner(schema["schema"])
        default = schema.get("default")
        return {**made, "default": default} if isinstance(default, str | int | float) else made

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def of_suite() -> Schema:
    root = TypeAdapter(Suite).json_schema(schema_generator=_AsTyped)
    tables = {**root["$defs"], Suite.__name__: root}
    manual = keys.manual()
    for path, record in keys.tables():
        table = tables[record.__name__]
        table["additionalProperties"] = False
        table.pop("description", None)
        for key, row in manual.get(path, {}).items():
            table["properties"].setdefault(key, {})["description"] = _without_links(row.meaning)
    _add_short_forms(tables)
    return {"$schema": _AsTyped.schema_dialect, **root, "title": "A farm suite"}


def _add_short_forms(tables: dict[str, Schema]) -> None:
    def retype(table: str, key: str, schema: Schema) -> None:
        properties = tables[table]["properties"]
        properties[key] = {"description": properties[key].get("description", ""), **schema}

    def text_or(table: str) -> Schema:
        return {"anyOf": [_TEXT, {"$ref": f"#/$defs/{table}"}]}

    def by_name(table: str) -> Schema:
        return {"type": "object", "additionalProperties": text_or(table)}

    # The loader fills in names and kinds, and models can come from an included suite.
    for table, required in (("Suite", []), ("Model", ["path"]), ("Delegate", [])):
        tables[table]["required"] = required
    runtimes = [*_one_or_list(text_or("RuntimeChoice"))["anyOf"], by_name("RuntimeChoice")]
    delegates = _one_or_list({**_TEXT, "examples": list(BUILT_IN)})
    retype("Suite", "models", _one_or_list(text_or("Model")))
    retype("Suite", "delegates", delegates)
    retype("Suite", "variants", by_name("Delegate"))
    retype("Suite", "runtimes", {"anyOf": runtimes})
    retype("Suite", "runners", by_name("Runner"))
    retype("Model", "inputs", _one_or_list(text_or("InputSet")))
    retype("Model", "dataset", text_or("Dataset"))
    retype("Model", "delegates", delegates)
    retype("Model", "sustain", {"anyOf": [_TEXT, {"type": "number"}]})
    retype("Delegate", "kind", {"enum": [*BUILT_IN, "external"]})
    retype("Model", "runtimes", {"anyOf": runtimes})
    retype("Suite", "include", _one_or_list(_TEXT))
    tables["Model"]["properties"]["runtime"] = tables["Model"]["properties"]["runtimes"]
    short = {"type": ["number", "boolean", "string"]}
    threshold = {"anyOf": [short, {"$ref": "#/$defs/Threshold"}]}
    for table, key, value in (
        *((table, "thresholds", threshold) for table in ("Suite", "Model")),
        *(("Budget", bound, {"type": "number"}) for bound in ("max", "min")),
    ):
        by_metric = dict.fromkeys(METRICS, value)
        retype(
            table, key, {"type": "object", "properties": by_metric, "additionalProperties": False}
        )
    for word in shorthand.SINGULAR:
        tables["Suite"]["properties"][word] = tables["Suite"]["properties"][f"{word}s"]


def _one_or_list(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _without_links(markdown: str) -> str:
    return re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", markdown)
