"""`roadtest info`."""

from pathlib import Path
from typing import Annotated

import typer

from roadtest.cli.options import Json, Version, Workers


def info(
    data: Annotated[Path, typer.Argument(help="A dataset's root, its tables, or a metric cache.")],
    version: Version = None,
    as_json: Json = False,
    workers: Workers = None,
) -> None:
    """Say what a dataset is, what it holds and what it lacks."""
    import dataclasses
    import json

    from roadtest.formats.datasets import metric_cache_at
    from roadtest.formats.navsim.inventory import describe_scenes
    from roadtest.formats.nuscenes.inventory import take_inventory
    from roadtest.formats.nuscenes.store import versions
    from roadtest.report.inventory import inventory_text, scenes_text

    if (scenes := metric_cache_at(data, version)) is not None:
        held = describe_scenes(scenes)
        print(json.dumps(dataclasses.asdict(held), indent=2) if as_json else scenes_text(held))
        return
    found = [take_inventory(store, workers) for store in versions(data, version)]
    if as_json:
        print(json.dumps({"versions": [dataclasses.asdict(each) for each in found]}, indent=2))
    else:
        print("\n\n".join(map(inventory_text, found)))
    if any(each.problems for each in found):
        raise typer.Exit(2)
