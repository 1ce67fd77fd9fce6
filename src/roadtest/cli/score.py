"""`roadtest score`."""

import enum
import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Optional

import typer

from roadtest.cli.options import Json, Maps, Out, PlanProtocol, Traffic, Version, Workers

if TYPE_CHECKING:
    from roadtest.report.tasks import Run

app = typer.Typer(
    help="Score results against a dataset.", no_args_is_help=True, rich_markup_mode=None
)


class Missing(str, enum.Enum):
    error = "error"
    empty = "empty"
    skip = "skip"


class MissingPlans(str, enum.Enum):
    error = "error"
    skip = "skip"


class Extra(str, enum.Enum):
    error = "error"
    ignore = "ignore"


BoxResults = Annotated[
    Path, typer.Argument(help="The result file: JSON, or a zip, gz or xz of it.")
]
Root = Annotated[Path, typer.Option("--data", metavar="DATA", help="The dataset's root.")]
Split = Annotated[
    Optional[str],
    typer.Option(
        metavar="S",
        help="A split's name; or scenes and samples, in a file or joined by commas.  "
        "[default: the one that fits]",
    ),
]
BoxProtocol = Annotated[
    str, typer.Option(metavar="NAME|FILE", help="A protocol, or a config like the devkit's.")
]
Classes = Annotated[Optional[str], typer.Option(metavar="A,B", help="Score only these classes.")]
MissingSamples = Annotated[
    Missing, typer.Option(help="What to do with samples that have no results.")
]
ExtraSamples = Annotated[
    Optional[Extra],
    typer.Option(
        help="What to do with results outside the split.  "
        "[default: ignore for a split of your own, else error]"
    ),
]
KeepTop = Annotated[
    bool, typer.Option("--keep-top", help="Keep the best boxes of a sample that has too many.")
]


@app.command()
def detection(
    results: Annotated[
        Path,
        typer.Argument(help="JSON, or a zip, gz or xz of it. For Argoverse 2, a .feather table."),
    ],
    data: Root,
    split: Split = None,
    version: Version = None,
    protocol: Annotated[
        Optional[str],
        typer.Option(
            metavar="NAME|FILE",
            help="A protocol such as lt3d or av2-no-roi; or your own taxonomy, or a config like "
            "the devkit's.  [default: detection_cvpr_2019, or av2 for a table]",
        ),
    ] = None,
    classes: Classes = None,
    missing: MissingSamples = Missing.error,
    extra: ExtraSamples = None,
    keep_top: KeepTop = False,
    out: Out = None,
    as_json: Json = False,
    workers: Workers = None,
) -> None:
    """3D detection: mAP, the true-positive errors, and nuScenes' NDS or Argoverse 2's CDS."""
    prepare_process(workers)
    from roadtest.base.errors import InputError
    from roadtest.benchmarks.av2_detection.protocol import is_av2

    choices: dict[str, Any] = {
        "split": split,
        "protocol": protocol,
        "classes": _listed(classes),
        "missing": missing.value,
        "extra": None if extra is None else extra.value,
        "workers": workers,
    }
    if is_av2(results, protocol):
        from roadtest.benchmarks.av2_detection.score import score_av2_detection

        if version or keep_top:
            raise InputError("Argoverse 2 takes no --version or --keep-top. Drop it.")
        present(score_av2_detection(results, data, **choices), out, as_json)
    else:
        from roadtest.benchmarks.detection.score import score_detection

        run = score_detection(results, data, version=version, keep_top=keep_top, **choices)
        present(run, out, as_json)


@app.command()
def tracking(
    results: BoxResults,
    data: Root,
    split: Split = None,
    version: Version = None,
    protocol: BoxProtocol = "tracking_nips_2019",
    classes: Classes = None,
    missing: MissingSamples = Missing.error,
    extra: ExtraSamples = None,
    keep_top: KeepTop = False,
    hota_min_score: Annotated[
        Optional[float],
        typer.Option(metavar="X", help="For HOTA, leave out tracks that score less."),
    ] = None,
    out: Out = None,
    as_json: Json = False,
    workers: Workers = None,
) -> None:
    """nuScenes 3D tracking: AMOTA, AMOTP, the CLEAR figures and HOTA."""
    prepare_process(workers)
    from roadtest.benchmarks.tracking.score import score_tracking

    run = score_tracking(
        results,
        data,
        split=split,
        version=version,
        protocol=protocol,
        classes=_listed(classes),
        missing=missing.value,
        extra=None if extra is None else extra.value,
        keep_top=keep_top,
        hota_min_score=hota_min_score,
        workers=workers,
    )
    present(run, out, as_json)


@app.command()
def driving(
    results: Annotated[
        Path, typer.Argument(help="NAVSIM's submission.pkl, or an .npz of tokens and poses.")
    ],
    data: Annotated[Path, typer.Option("--data", metavar="DATA", help="A NAVSIM metric cache.")],
    split: Annotated[
        Optional[Path],
        typer.Option(
            metavar="YAML",
            help="NAVSIM's split. Two stages need it.  [default: the scenes that have a plan]",
        ),
    ] = None,
    protocol: PlanProtocol = None,
    traffic: Annotated[
        Optional[Traffic], typer.Option(help="[default: replay for one stage, reactive for two]")
    ] = None,
    maps: Maps = None,
    missing: Annotated[
        MissingPlans, typer.Option(help="What to do with scenes of the split that have no plan.")
    ] = MissingPlans.error,
    out: Out = None,
    as_json: Json = False,
    workers: Workers = None,
) -> None:
    """NAVSIM planning: PDMS, or EPDMS in one stage or two."""
    prepare_process(workers)
    from roadtest.benchmarks.driving.score import score_driving

    run = score_driving(
        results,
        data,
        split=split,
        protocol=protocol,
        traffic=None if traffic is None else traffic.value,
        maps=maps,
        missing=missing.value,
        workers=workers,
    )
    present(run, out, as_json)


def _listed(names: Optional[str]) -> Optional[list[str]]:
    return None if names is None else [name.strip() for name in names.split(",")]


def prepare_process(workers: Optional[int]) -> None:
    """Settings that a library must leave alone, but a command may change."""
    import logging
    import os

    logging.getLogger("roadtest").disabled = True  # `present` prints findings, below the table.
    gc.set_threshold(500_000)  # A run makes few cycles, and looking for them slows numba's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Unused, and its threads spin at start.
    if workers is not None:
        os.environ["POLARS_MAX_THREADS"] = str(workers)


def present(run: "Run", out: Optional[Path], as_json: bool) -> None:
    from roadtest.report import run_folder, tasks

    text = run_folder.summary_text(run) if as_json else tasks.presenter(run).table(run)
    try:
        print(text, flush=True)
        for finding in run.findings:
            print(f"{finding.severity}: {finding}", file=sys.stderr)
    finally:  # Also when nobody reads the table to its end.
        if out is not None:
            print(f"Report: {run_folder.save(run, out)}", file=sys.stderr)
