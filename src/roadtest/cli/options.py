"""Options that several commands share."""

from typing import Annotated, Optional

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Version = Annotated[
    Optional[str], typer.Option(metavar="V", help="Such as v1.0-trainval, if DATA has several.")
]
Workers = Annotated[
    Optional[int], typer.Option(metavar="N", min=1, help="Use at most N cores.  [default: all]")
]
