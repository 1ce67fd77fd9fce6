"""`roadtest label`."""

import enum
from pathlib import Path
from typing import Annotated, Optional

import typer

from roadtest.cli.options import Cluster, Maps, Merge, PlanProtocol, Shard, Traffic, Workers
from roadtest.cli.running import distributing, prepare_process


class Progress(str, enum.Enum):
    plan = "plan"
    batch = "batch"


def label(
    vocabulary: Annotated[Path, typer.Argument(help="An .npy of (K, T, 3) plans.")],
    data: Annotated[Path, typer.Option("--data", metavar="DATA", help="NAVSIM's cache or logs.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR|FILE.pkl", help="Shards, or a pickle as GTRS reads it.")
    ],
    split: Annotated[
        Optional[Path], typer.Option(metavar="YAML", help="NAVSIM's split.  [default: all scenes]")
    ] = None,
    protocol: PlanProtocol = None,
    traffic: Traffic = Traffic.replay,
    maps: Maps = None,
    progress: Annotated[
        Optional[Progress],
        typer.Option(help="How to normalise progress.  [default: plan, or batch for a pickle]"),
    ] = None,
    step_s: Annotated[
        Optional[float], typer.Option(metavar="S", help="Between poses, unless there are 8 or 40.")
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    shard: Shard = None,
    merge: Merge = False,
) -> None:
    """Score every plan of a vocabulary in every scene. Run it again to resume."""
    prepare_process(workers)
    from roadtest.base.progress import announce
    from roadtest.benchmarks.driving import label as labelling

    with distributing(cluster, shard, merge, out):
        written = labelling.label(
            vocabulary,
            data,
            out,
            split=split,
            protocol=protocol,
            traffic=traffic.value,
            maps=maps,
            progress=None if progress is None else progress.value,
            step_s=step_s,
            workers=workers,
        )
        announce(f"Labels: {written}")
