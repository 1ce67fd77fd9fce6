"""`roadtest derive`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Optional

import typer

import roadtest
from roadtest.cli.options import Version, Workers, listed
from roadtest.cli.running import prepare_process

app = typer.Typer(
    help="Make labels from a dataset, and write them outside it.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Data = Annotated[Path, typer.Argument(help="A data root in the nuScenes format.")]
Folder = Annotated[Path, typer.Option(metavar="DIR", help="A folder outside the dataset.")]
Part = Annotated[
    Optional[str], typer.Option(metavar="S", help="A split, scenes or samples.  [default: all]")
]
KeyframesOnly = Annotated[
    bool, typer.Option("--keyframes-only", help="Leave out the sweeps between key frames.")
]


@app.command()
def panoptic(
    data: Data, out: Folder, split: Part = None, version: Version = None, workers: Workers = None
) -> None:
    """An instance for each lidar point, from the boxes and the points' classes."""
    _derive("panoptic", data, out, workers, split=split, version=version)


@app.command()
def occupancy(
    data: Data,
    out: Folder,
    window: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Gather so far back and ahead.")
    ] = 10.0,
    keyframes_only: KeyframesOnly = False,
    split: Part = None,
    version: Version = None,
    workers: Workers = None,
) -> None:
    """Voxel grids in Occ3D's layout, from sweeps, boxes and point classes."""
    sweeps = {"window_s": window, "keyframes_only": keyframes_only}
    _derive("occupancy", data, out, workers, split=split, version=version, **sweeps)


@app.command()
def basemap(
    data: Data,
    out: Folder,
    keyframes_only: KeyframesOnly = False,
    split: Part = None,
    version: Version = None,
    workers: Workers = None,
) -> None:
    """An image of the ground's lidar intensity for each location, at 10 cm a pixel."""
    sweeps = {"keyframes_only": keyframes_only}
    _derive("basemap", data, out, workers, split=split, version=version, **sweeps)


@app.command("boxes-2d")
def boxes_2d(
    data: Data,
    out: Folder,
    split: Part = None,
    version: Version = None,
    visibilities: Annotated[
        Optional[str],
        typer.Option(metavar="A,B", help="Only boxes with these visibility tokens, such as 3,4."),
    ] = None,
    workers: Workers = None,
) -> None:
    """A 2D box for each 3D box in each camera's key frame, in the devkit's format and COCO's."""
    tokens = listed(visibilities)
    _derive("boxes_2d", data, out, workers, split=split, version=version, visibilities=tokens)


def _derive(kind: str, data: Path, out: Path, workers: Optional[int], **options: Any) -> None:
    prepare_process(workers)
    derived = getattr(roadtest, f"derive_{kind}")(data, out, workers=workers, **options)
    print(derived, flush=True)
    for finding in getattr(derived, "findings", ()):
        print(f"{finding.severity}: {finding}", file=sys.stderr)
