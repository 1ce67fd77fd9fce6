"""Options that several commands share."""

import enum
from pathlib import Path
from typing import Annotated, Optional

import typer


class Traffic(str, enum.Enum):
    replay = "replay"
    reactive = "reactive"


Columns = Annotated[
    Optional[str],
    typer.Option(
        metavar="FIELD=NAME,...",
        help="The columns of your own table of tracks, such as id=car,time_ms=t,x=east,y=north.",
    ),
]
Maps = Annotated[
    Optional[Path],
    typer.Option(
        metavar="DIR", help="nuPlan's maps.  [default: beside the logs, or where the cache says]"
    ),
]
Out = Annotated[
    Optional[Path], typer.Option(metavar="DIR", help="Write the official files and a report here.")
]
PlanProtocol = Annotated[
    Optional[str],
    typer.Option(
        metavar="NAME",
        help="navsim-v1.1, navsim-v2.1.2 or navsim-v2.2.  [default: the newest that fits]",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Version = Annotated[
    Optional[str], typer.Option(metavar="V", help="Such as v1.0-trainval, if DATA has several.")
]
Workers = Annotated[
    Optional[int], typer.Option(metavar="N", min=1, help="Use at most N cores.  [default: all]")
]
