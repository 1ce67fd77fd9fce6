"""COCO's annotation file, and results with boxes or masks, as records for its evaluator."""

# Without `from __future__`, since msgspec evaluates annotations.
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Optional, Union

import msgspec

from roadtest.base.errors import InputError
from roadtest.base.files import replacing, writing
from roadtest.formats.coco import Id, Pixel, Side, decoded

COCO_FILE = "coco.json"  # In the folder that `derive boxes-2d` writes.
_Size = Annotated[int, msgspec.Meta(gt=0, le=1 << 15)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 30)]
_NoMask = Annotated[list[Any], msgspec.Meta(max_length=0)]
_RESULTS = (
    'a list of {"image_id", "category_id", "score"}, each with "bbox": [x, y, width, height] or '
    '"segmentation": {"size": [height, width], "counts": COCO\'s run lengths}'
)


class RunLengths(msgspec.Struct, gc=False):
    size: tuple[_Size, _Size]  # Height and width.
    counts: Union[str, list[_Count]]


class Detection(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    score: Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]
    bbox: Optional[tuple[Pixel, Pixel, Side, Side]] = None
    segmentation: Union[RunLengths, _NoMask, None] = None


class Annotation(msgspec.Struct, gc=False, omit_defaults=True):
    id: Union[int, str]
    image_id: Union[int, str]
    category_id: int
    bbox: tuple[Pixel, Pixel, Side, Side]
    area: Annotated[float, msgspec.Meta(ge=0)]
    iscrowd: Union[int, bool, None] = None
    segmentation: Union[RunLengths, list[list[Pixel]], None] = None


class Image(msgspec.Struct, gc=False, omit_defaults=True):
    id: Union[int, str]
    token: str = ""
    file_name: str = ""
    width: Optional[_Size] = None
    height: Optional[_Size] = None
    scene: str = ""  # What is drawn whole for an interval.


class Category(msgspec.Struct):
    id: int
    name: str


class Truth(msgspec.Struct, omit_defaults=True):
    images: list[Image]
    annotations: list[Annotation]
    categories: list[Category]
    info: Any = None


def read_truth(path: Path) -> Truth:
    truth: Truth = decoded(path, Truth, "COCO's images, annotations and categories")
    for key in ("images", "annotations", "categories"):
        records = getattr(truth, key)
        if len({record.id for record in records}) < len(records):
            raise InputError(f"{path}: two {key} have the same id. Give each its own.")
    return truth


def write_truth(truth: Truth, path: Path) -> None:
    with writing(path), replacing(path) as partial:
        partial.write_bytes(msgspec.json.encode(truth))


def read_detections(path: Path) -> list[Detection]:
    detections: list[Detection] = decoded(path, list[Detection], _RESULTS)
    return detections


def detections_of(records: Iterable[Any]) -> list[Detection]:
    """From dicts, whose values may be arrays or tensors, and whose counts may be bytes."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return list(map(plain, value))
        if isinstance(value, bytes):
            return value.decode("latin1")
        return value.tolist() if hasattr(value, "tolist") else value

    def converted(at: int, record: Any) -> Detection:
        try:
            return msgspec.convert(record, Detection)
        except msgspec.ValidationError:
            try:
                return msgspec.convert(plain(record), Detection)
            except msgspec.ValidationError as error:
                raise InputError(f"results[{at}]: {error}. Give {_RESULTS}.") from None

    return [converted(at, record) for at, record in enumerate(records)]
