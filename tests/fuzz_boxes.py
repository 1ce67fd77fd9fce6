"""Boxes in 3D and in images, for `fuzzing.py`."""

import shutil
from pathlib import Path
from unittest import mock

from fuzz_readers import ONE, copies, first, reader, tables
from support import CASES, dump, load, unpack

import roadtest
from roadtest.selftest.tasks import INPUTS


@reader
def coco(folder):
    files = copies(folder, INPUTS / "coco.json", INPUTS / "coco-truth.json")
    dump(load(files[0])[:12], files[0])
    return files, lambda path, out: roadtest.score_boxes_2d(*files, **ONE)


@reader
def nuimages(folder):
    root = unpack(CASES / "nuimages", folder)

    def call(path, out):
        roadtest.export_coco(root, out / "coco.json")
        images = roadtest.open(root)
        images.segmentation(images.images[0])

    return tables(root) + first(root, "object_ann.json", "surface_ann.json") * 3, call


@reader
def json_pieces(folder):
    root, (path,) = (
        unpack(INPUTS, folder / "data", "detection"),
        copies(folder, INPUTS / "detection.json"),
    )
    packed = Path(shutil.make_archive(folder / "packed", "zip", folder, path.name))

    def call(path, out):
        with mock.patch("roadtest.formats.json_pieces.PIECE_BYTES", 16):
            roadtest.score_detection(path, root, **ONE)

    return [path, path, packed], call
