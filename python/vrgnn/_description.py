"""What a model's description says of the data that it reads. Each takes an empty one too."""

from collections.abc import Mapping
from typing import Any

# The feature that is 1 for the nodes of a kind has this before the kind's name.
KIND_PREFIX = "(kind)="


def _schema(description: Mapping[str, Any]) -> dict[str, Any]:
    schema: dict[str, Any] = description.get("recipe", {}).get("schema", {})
    return schema


def _headings_with(table: Mapping[str, Any], role: str) -> list[str]:
    """A column has one role, or a list of them."""
    roles = {heading: it.get("role", []) for heading, it in table.get("columns", {}).items()}
    return [name for name, own in roles.items() if role in ([own] if isinstance(own, str) else own)]


def id_headings(description: Mapping[str, Any]) -> dict[str, str]:
    """By the kind of node, for those that have a column of ids."""
    tables = reversed(_schema(description).get("nodes", []))
    return {table["kind"]: heading for table in tables for heading in _headings_with(table, "id")}


def headings_without_ids(description: Mapping[str, Any]) -> list[str] | None:
    """The columns of the tables of nodes, if there are such tables and none has ids."""
    tables = _schema(description).get("nodes", [])
    if not tables or id_headings(description):
        return None
    return [heading for table in tables for heading in table.get("columns", {})]


def weight_name(description: Mapping[str, Any]) -> str | None:
    """The column or the array of the weights, or "count"."""
    schema = _schema(description)
    columns = (it for table in schema.get("edges", []) for it in _headings_with(table, "weight"))
    return next(columns, schema.get("options", {}).get("edge-weight"))


def number_names(description: Mapping[str, Any]) -> list[str]:
    """Those of the features that a source gives as numbers, if they have any."""
    of_recipe = description.get("recipe", {}).get("number-names")
    return list(of_recipe or description.get("feature-names") or [])


def kinds(description: Mapping[str, Any]) -> list[str]:
    """Its kinds of node, with the labelled one first. Empty if its features tell none apart."""
    of_tables = description.get("recipe", {}).get("encoding", {}).get("kinds", [])
    flags = [name for name in number_names(description) if name.startswith(KIND_PREFIX)]
    return [kind["name"] for kind in of_tables] or [it.removeprefix(KIND_PREFIX) for it in flags]
