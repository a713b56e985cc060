"""Typed settings for methods and tasks."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from mbolab.bench.errors import InputError, explain, match

if TYPE_CHECKING:
    import pandas as pd

#: The fields of a problem that go beyond the offline data.
Privilege = Literal["optimum", "hidden_range", "unlabelled"]


class Settings(BaseModel):
    """A pydantic model that refuses unknown keys. A field's `alias`, or `AliasChoices`, are other spellings of it.

    A `Path` field is read relative to the sweep file, and names results by its contents.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_by_name=True,
        validate_default=True,
        use_attribute_docstrings=True,
        protected_namespaces=(),
    )

    def privileges(self) -> set[Privilege]:
        """What these settings need beyond the offline data. Every table marks a run that asks for any."""
        return set()

    def named_files(self) -> tuple[Path, ...]:
        """The files and folders that these settings name."""
        values = (item for _, value in self for item in (value if isinstance(value, list | tuple) else [value]))
        return tuple(item for item in values if isinstance(item, Path))

    @field_validator("*")
    @classmethod
    def _anchor_paths(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, list | tuple) and any(isinstance(item, Path) for item in value):
            return type(value)(cls._anchor_paths(item, info) for item in value)
        if not isinstance(value, Path):
            return value
        path = ((info.context or {}).get("folder", Path()) / value.expanduser()).absolute()
        if not path.exists():
            raise ValueError(f"there is no file or folder {path}")
        return path

    @classmethod
    def parse(cls, values: Mapping[str, Any], folder: Path = Path()) -> Self:
        """Validate a user's values, with errors that name the key and its nearest match."""
        try:
            return cls.model_validate(spell(values, cls), context={"folder": folder})
        except ValidationError as error:
            raise InputError(explain(error)) from None

    @classmethod
    def describe(cls) -> "pd.DataFrame":
        """A row for each field: its spellings, its default and its docstring."""
        import pandas as pd

        rows = [
            (
                ", ".join(key for key, target in spellings(cls).items() if target == name),
                "required"
                if field.is_required()
                else json.dumps(field.get_default(call_default_factory=True), default=str),
                " ".join((field.description or "").split()),
            )
            for name, field in cls.model_fields.items()
        ]
        return pd.DataFrame(rows, columns=["setting", "default", "meaning"], dtype=str)


@cache
def spellings(*models: type[BaseModel]) -> dict[str, str]:
    """The field name for every key that `models` accept."""
    names: dict[str, str] = {}
    for model in models:
        for name, field in model.model_fields.items():
            alias = field.validation_alias
            others = alias.choices if isinstance(alias, AliasChoices) else [alias]
            names |= {key: name for key in (name, *others) if isinstance(key, str)}
    return names


def spell(values: Mapping[str, Any], *models: type[BaseModel], kind: str = "setting") -> dict[str, Any]:
    """`values` keyed by the field names of `models`, whichever spelling or letter case the keys had."""
    names = spellings(*models)
    spelled: dict[str, Any] = {}
    for key, value in values.items():
        name = names[match(kind, key, names)]
        if name in spelled:
            raise InputError(f"The {kind} {name!r} is given twice, the second time as {key!r}.")
        spelled[name] = value
    return spelled
