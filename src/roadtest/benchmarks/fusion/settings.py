"""What a fusion can be tuned by, and the file that keeps it."""

# Without `from __future__`, since msgspec evaluates annotations.
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Optional, Union

import msgspec

from roadtest.base.errors import InputError, did_you_mean, nearest, shortened
from roadtest.base.files import PathLike, read_small_text, replacing, user_path, writing
from roadtest.fusion.filtering import published_radius_m
from roadtest.model.taxonomy import LT3D

FORMAT = 1
_PRIOR = 0.1
_WEIGHTS = (  # For CenterPoint with DINO, in the order of LT3D's labels.
    *(0.6, 1.2, 0.6, 0.5, 1.0, 0.8, 0.7, 1.9),
    *(0.3, 4.1, 1.6, 0.4, 1.4, 1.9),
    *(1.2, 0.5, 1.1, 1.1),
)
_Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class _Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="method"):
    format: int = FORMAT
    fitted_on: Optional[str] = None


class FilterSettings(_Settings, frozen=True, tag="filter"):
    """Multimodal filtering. None lets a class pass, and a class left out has LT3D's radius."""

    radius_m: dict[str, Optional[Annotated[float, msgspec.Meta(ge=0, le=1e9)]]] = {}


class LateSettings(_Settings, frozen=True, tag="late"):
    """Late fusion. A class that is left out has the published weight, or else 1."""

    weight: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e3)]] = {}  # Of a 2D score.
    prior: dict[str, Annotated[float, msgspec.Meta(ge=1e-6, le=1 - 1e-6)]] = {}
    min_lidar_score: _Fraction = 0.1  # Boxes at or below it are deleted.
    min_camera_score: _Fraction = 0.2
    min_iou: _Fraction = 0.5
    unpaired_factor: _Fraction = 0.3


Settings = Union[FilterSettings, LateSettings]
METHODS = {FilterSettings: "filtering with 3D boxes", LateSettings: "late fusion with 2D boxes"}


def load_settings(
    source: Union[Settings, PathLike, None], kind: type[Settings], classes: Sequence[str]
) -> Settings:
    """Checked, and with an entry for each class."""
    where = "settings" if source is None or isinstance(source, _Settings) else source
    try:
        if source is None or isinstance(source, _Settings):
            plain = msgspec.to_builtins(source or kind(), enc_hook=float)
        else:
            plain = msgspec.json.decode(read_small_text(user_path(source), 1 << 20))
        if isinstance(plain, dict) and plain.get("format", FORMAT) != FORMAT:
            raise InputError(
                f"{where}: its format is {shortened(repr(plain['format']))}, and this roadtest "
                f"reads format {FORMAT}. Upgrade roadtest, or tune again."
            )
        given: Settings = msgspec.convert(plain, Settings)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{where}: {error}. Give settings like those that --tune saves.") from None
    if not isinstance(given, kind):
        raise InputError(
            f"{where}: these are for {METHODS[type(given)]}, but the camera's detections call for "
            f"{METHODS[kind]}. Give the other file."
        )

    def filled(own: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
        for name in own:
            if name not in defaults:
                raise InputError(
                    f"{where}: there is no class {shortened(name)!r}. "
                    f"{did_you_mean(nearest(name, classes))}Remove it, or give its protocol."
                )
        return {**defaults, **own}

    if isinstance(given, FilterSettings):
        radius_m = filled(given.radius_m, {name: published_radius_m(name) for name in classes})
        return msgspec.structs.replace(given, radius_m=radius_m)
    published = dict(zip(LT3D.classes, _WEIGHTS))
    return msgspec.structs.replace(
        given,
        weight=filled(given.weight, {name: published.get(name, 1.0) for name in classes}),
        prior=filled(given.prior, dict.fromkeys(classes, _PRIOR)),
    )


def tuned_field(settings: Settings) -> str:
    return "radius_m" if isinstance(settings, FilterSettings) else "weight"


def save_settings(settings: Settings, path: PathLike) -> None:
    path = user_path(path)
    with writing(path), replacing(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(settings)) + b"\n")
