"""Results and truth of online mappers, in the layouts of MapTR, StreamMapNet and the challenge."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import msgspec
import numpy as np

from roadtest.base.arrays import F64, Array, as_array, starts_of
from roadtest.base.errors import InputError, shortened
from roadtest.formats import pickles
from roadtest.formats.json_columns import float_column
from roadtest.formats.json_pieces import Document, Layout, parse_pieces, unpacked_head
from roadtest.formats.torch_pickles import is_pickle, saved
from roadtest.geometry.shapes import Shapes
from roadtest.model.map_elements import CLASSES, MapElements

NUMBERING = {"maptr": CLASSES, "streammapnet": ("ped_crossing", "divider", "boundary")}
CENTERLINE = -1  # The label of MapTRv2's fourth class, which no protocol scores.
MOST_LINES = 2000  # In a frame.
_PART_FRAMES = 32
_SHAPE = (
    'MapTR\'s {"results": [{"sample_token", "vectors": [{"pts", "type", "confidence_level"}]}]}, '
    'or StreamMapNet\'s {"results": {token: {"vectors", "scores", "labels"}}}'
)
_TRUTH_SHAPE = (
    'MapTR\'s {"GTs": [{"sample_token", "vectors": [{"pts", "cls_name"}]}]}, or the challenge\'s '
    '{segment: [{"timestamp", "annotation": {class: [line]}}]}'
)
_SEAMS = {
    b"[": re.compile(rb'\}\s*(,)\s*\{\s*"(?:sample_token|vectors)"'),
    b"{": re.compile(rb'\}\s*(,)\s*"[^"\\]{0,999}"\s*:\s*\{\s*"(?:vectors|scores|labels)"'),
}
_SEGMENT_SEAM = re.compile(rb'\}\s*\]\s*(,)\s*"[^"\\]{0,999}"\s*:\s*\[\s*\{')


@dataclass(frozen=True, eq=False)
class Part:
    """Some frames as they were given. Their numbers are not checked yet."""

    tokens: list[str]
    elements: MapElements
    family: str  # The protocol whose layout it has.
    segments: list[str | None]
    has_heights: bool = False
    misnamed: bool = False  # Whether a `cls_name` contradicts its `type`.
    meta: Any = None


class _Frame(NamedTuple):
    token: str
    lines: Sequence[Any]
    scores: Sequence[float]
    labels: list[int]
    family: str
    segment: str | None = None
    misnamed: bool = False


class _Point(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    x: float
    y: float


class _Line(TypedDict, total=False):
    pts: list[_Point]
    type: int
    cls_name: str
    confidence_level: float


class _Named(TypedDict):
    sample_token: str


class _NamedFile(TypedDict):
    results: list[_Named]


class _Listed(_Named):
    vectors: list[_Line]


class _Keyed(TypedDict):
    vectors: list[list[_Point]]
    scores: list[float]
    labels: list[int]


class _Token(str):
    """It equals no other, so that a dict keeps a frame that is there twice."""

    __hash__ = object.__hash__


class _ListedFile(TypedDict, total=False):
    results: list[_Listed]
    GTs: list[_Listed]
    meta: Any


class _KeyedFile(TypedDict, total=False):
    results: dict[_Token, _Keyed]
    meta: Any


_DECODERS: dict[bytes, msgspec.json.Decoder[Any]] = {
    b"[": msgspec.json.Decoder(_ListedFile),
    b"{": msgspec.json.Decoder(_KeyedFile, dec_hook=lambda kind, token: _Token(token)),
}


def read_parts(path: Path, *, truth: bool, workers: int | None = 1) -> Iterator[Part]:
    """JSON, packed or not, a piece at a time; or a pickle of the same layouts."""
    if is_pickle(path):
        with saved(path) as file:
            reader = _Reader(str(path), truth, file.array)
            parts = list(reader.parts(reader.frames(file.content)))
        yield from parts
        return
    bracket, layout = _layout(path, _TRUTH_SHAPE if truth else _SHAPE)
    parse = functools.partial(_parse, bracket, truth)
    yield from parse_pieces(path, layout, parse, workers, unpack=True)


def listed_tokens(path: Path) -> tuple[str, ...]:
    """Those of MapTR's JSON, without its lines. Empty where only `read_parts` can tell."""
    bracket, layout = (None, None) if is_pickle(path) else _layout(path, _SHAPE)
    if layout is None or bracket != b"[":
        return ()
    decode = msgspec.json.Decoder(_NamedFile).decode
    try:
        pieces = parse_pieces(path, layout, lambda piece: decode(piece.text), 1, unpack=True)
        return tuple(frame["sample_token"] for piece in pieces for frame in piece["results"])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return ()


def _layout(path: Path, shape: str) -> tuple[bytes | None, Layout]:
    """With the bracket that opens the frames, unless they are in the challenge's segments."""
    found = re.search(rb'"(?:results|GTs)"\s*:\s*([\[{])', unpacked_head(path))
    if not found:
        return None, Layout(_SEGMENT_SEAM, b"{", b"}", shape)
    closing = b"]}" if found[1] == b"[" else b"}}"
    return found[1], Layout(_SEAMS[found[1]], b"{" + found[0], closing, shape)


def parts_of(frames: Iterable[Any], family: str, *, truth: bool) -> Iterator[Part]:
    """From pairs of a token and {"vectors", "scores", "labels"}, each copied as it comes."""
    reader = _Reader("truth" if truth else "results", truth, _copied, family)
    return reader.parts(reader.pairs(frames.items() if isinstance(frames, Mapping) else frames))


def _parse(bracket: bytes | None, truth: bool, document: Document) -> Part:
    content, reader = None, _Reader(str(document.path), truth, None)
    if bracket:
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
            content = _DECODERS[bracket].decode(document.text)
    if content is None:
        content, reader = document.load(), replace(reader, array=np.array)
    part = reader.part(list(reader.frames(content)))
    return replace(part, meta=content.get("meta") if bracket else None)


@dataclass(frozen=True)
class _Reader:
    source: str
    truth: bool
    array: Callable[[Any], Array] | None  # None where the decoder has checked every type.
    keyed_family: str = "streammapnet"

    def frames(self, content: Any) -> Iterator[_Frame]:
        with self._checking(None):
            keys = ("GTs",) if self.truth else ("map_results", "results")  # The first is VAD's.
            key = next((key for key in keys if key in content), None)
            if key is None and (not self.truth or "results" in content):
                raise KeyError(keys[-1])
            frames = content[key] if key else content
            if isinstance(frames, list):
                yield from self.pairs((frame["sample_token"], frame) for frame in frames)
                return
            for name, frame in frames.items():
                if isinstance(frame, list) and self.truth:
                    for each in frame:
                        lines = self._by_class(_text(each["timestamp"]), each["annotation"])
                        yield lines._replace(family="challenge", segment=_text(name))
                else:
                    yield from self.pairs([(name, frame)])

    def pairs(self, pairs: Iterable[Any]) -> Iterator[_Frame]:
        for pair in pairs:  # Outside the checks: an error in the user's loop stays theirs.
            with self._checking(None):
                token, frame = pair
            with self._checking(token := str(token)):
                found = self._frame(_text(token), frame)
            yield found

    def parts(self, frames: Iterator[_Frame]) -> Iterator[Part]:
        return map(self.part, iter(lambda: list(itertools.islice(frames, _PART_FRAMES)), []))

    def part(self, frames: list[_Frame]) -> Part:
        lines = [line for frame in frames for line in frame.lines]
        if self.array is None:
            points_m = float_column(list(itertools.chain.from_iterable(lines)), (2,))
        else:
            points_m = np.concatenate([np.empty((0, 2)), *(line[:, :2] for line in lines)])
        elements = MapElements(
            starts_of([len(frame.lines) for frame in frames]),
            np.array([label for frame in frames for label in frame.labels], np.int64),
            Shapes(np.arange(len(lines) + 1), starts_of(list(map(len, lines))), points_m),
            np.array([score for frame in frames for score in frame.scores], np.float64),
        )
        return Part(
            [frame.token for frame in frames],
            elements,
            frames[0].family if frames else self.keyed_family,
            [frame.segment for frame in frames],
            self.array is not None and any(line.shape[1] > 2 for line in lines),
            any(frame.misnamed for frame in frames),
        )

    def _frame(self, token: str, frame: Any) -> _Frame:
        if self.truth and "vectors" not in frame:
            return self._by_class(token, frame)
        if "labels" in frame or "sample_token" not in frame:
            scores = [1.0] * len(frame["labels"]) if self.truth else frame["scores"]
            return self._checked(
                token, frame["vectors"], scores, frame["labels"], self.keyed_family
            )
        lines = frame["vectors"]
        names = [line.get("cls_name") for line in lines]
        # MapTR scores by `type` alone. Truth in its layout is also written by other tools.
        labels = [
            name if name == "centerline" or (self.truth and name in CLASSES) else line["type"]
            for name, line in zip(names, lines)
        ]
        scores = [1.0 if self.truth else line["confidence_level"] for line in lines]
        found = self._checked(token, [line["pts"] for line in lines], scores, labels, "maptr")
        wrong = (name in CLASSES and name != CLASSES[at] for name, at in zip(names, found.labels))
        return found._replace(misnamed=any(wrong))

    def _by_class(self, token: str, by_class: Mapping[Any, Any]) -> _Frame:
        with self._checking(token):
            lines = [line for each in by_class.values() for line in each]
            labels = [label for label, each in by_class.items() for _ in each]
            return self._checked(token, lines, [1.0] * len(lines), labels, self.keyed_family)

    def _checked(self, token: str, lines: Any, scores: Any, labels: Any, family: str) -> _Frame:
        if self.array is not None:
            ragged = isinstance(lines, (list, tuple))
            lines = list(map(_points, map(self.array, lines) if ragged else self.array(lines)))
            scores = self.array(scores).astype(np.float64).reshape(-1).tolist()
            named = isinstance(labels, (list, tuple)) and any(isinstance(x, str) for x in labels)
            labels = labels if named else self.array(labels).reshape(-1).tolist()
        place = f"{self.source}: frame {shortened(token)!r}"
        if not len(lines) == len(scores) == len(labels) <= MOST_LINES:
            raise InputError(
                f"{place} has {len(lines):,} lines, {len(scores):,} scores and {len(labels):,} "
                f"labels. Give as many of each, and at most {MOST_LINES:,}."
            )
        codes = _codes(family)
        for unknown in (label for label in labels if label not in codes):
            known = ", ".join(f"{at} for {name}" for at, name in enumerate(NUMBERING[family]))
            raise InputError(f"{place} has the label {shortened(repr(unknown))}. Give {known}.")
        return _Frame(token, lines, scores, [codes[label] for label in labels], family)

    @contextlib.contextmanager
    def _checking(self, token: str | None) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (*pickles.MISMATCHES, OverflowError) as error:
            what = f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({error})"
            place = "it" if token is None else f"frame {shortened(token)!r}"
            shape = _TRUTH_SHAPE if self.truth else _SHAPE
            if self.source in ("results", "truth"):
                shape = 'pairs of a token and {"vectors", "scores", "labels"}'
            raise InputError(f"{self.source}: {place} {shortened(what)}. Give {shape}.") from None


def _text(name: object) -> str:
    """Half a character, which JSON can escape, fits in no table: it raises a `ValueError`."""
    return str(name).encode().decode()


def _copied(values: Any) -> Array:
    """A loop may fill the same array again."""
    return as_array(values).copy()


def _points(line: Array) -> F64:
    if not line.size:
        return np.empty((0, 2))
    if line.ndim != 2 or not 2 <= line.shape[1] <= 4:
        raise ValueError(f"a line has the shape {line.shape}, not (points, 2)")
    return line.astype(np.float64, copy=False)


@functools.cache
def _codes(family: str) -> dict[object, int]:
    codes: dict[object, int] = {name: code for code, name in enumerate(CLASSES)}
    codes.update((number, CLASSES.index(name)) for number, name in enumerate(NUMBERING[family]))
    return codes | {"centerline": CENTERLINE}
