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
    """Generate a small town, score a made-up driving stack in it, and write a report."""
    prepare_process(workers)
    from roadtest.base.progress import announce
    from roadtest.benchmarks.detection.score import score_detection
    from roadtest.benchmarks.driving.score import score_driving
    from roadtest.benchmarks.tracking.score import score_tracking
    from roadtest.report.run_folder import save
    from roadtest.synth.navsim import write_driving_example
    from roadtest.synth.nuscenes import write_detection_example, write_tracking_example
    from roadtest.synth.town import make_town

    town = make_town()
    root, results = write_detection_example(town, out)
    announce(f"Generated a town. Running: roadtest score detection {results} --data {root}")
    detection = score_detection(results, root, workers=workers)
    present(detection, None, as_json)
    tracks = write_tracking_example(town, out)
    announce(f"\nRunning: roadtest score tracking {tracks} --data {root}")
    tracking = score_tracking(tracks, root, workers=workers)
    if not as_json:
        present(tracking, None, as_json)
    save(tracking, out / "tracking")
    cache, plans = write_driving_example(town, out)
    announce(f"\nRunning: roadtest score driving {plans} --data {cache}")
    driving = score_driving(plans, cache, workers=workers)
    if not as_json:
        present(driving, None, as_json)
    save(driving, out / "driving")
    announce(f"Report: {save(detection, out, beside=[tracking, driving])}")
