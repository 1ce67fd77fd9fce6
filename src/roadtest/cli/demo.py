"""`roadtest demo`."""

from pathlib import Path
from typing import Annotated

import typer

from roadtest.cli.options import Json, Workers
from roadtest.cli.score import prepare_process, present


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write everything.")] = Path(
        "roadtest-demo"
    ),
    as_json: Json = False,
    workers: Workers = None,
) -> None:
    """Generate a small town, score a made-up detector in it, and write a report."""
    prepare_process(workers)
    from roadtest.base.progress import announce
    from roadtest.benchmarks.detection.score import score_detection
    from roadtest.synth.nuscenes import write_detection_example
    from roadtest.synth.town import make_town

    root, results = write_detection_example(make_town(), out)
    announce(
        f"Generated a town. Running: roadtest score detection {results} --data {root} --out {out}"
    )
    present(score_detection(results, root, workers=workers), out, as_json)
