"""A dataset's inventory as plain text."""

from __future__ import annotations

import textwrap

from roadtest.formats.navsim.inventory import ScenesInventory
from roadtest.formats.nuscenes.inventory import Held, Inventory
from roadtest.report.text import aligned


def inventory_text(found: Inventory) -> str:
    tables = [[table, f"{count:,}"] for table, count in found.records.items()]
    splits = [
        [name, _share(found.split_scenes[name]), f"{samples:,}"]
        for name, samples in found.split_samples.items()
    ]
    files = [[channel, _share(held)] for channel, held in found.key_frames.items()]
    maps = [[name, "present" if present else "missing"] for name, present in found.maps.items()]
    sections = [
        [["Table", "Records"], *tables, *([table, "missing"] for table in found.absent_tables)],
        [["Split", "Scenes", "Samples"], *splits],
        [["Sensor", "Key frames on disk"], *files],
        [["Map", "File"], *maps],
    ]
    blocks = ["\n".join(aligned(rows)) for rows in sections if len(rows) > 1]
    blocks += [f"Problem: {problem}" for problem in found.problems]
    if found.detection_lacks:
        blocks.append(f"Detection cannot be scored. It lacks: {', '.join(found.detection_lacks)}.")
    else:
        blocks.append("It has the tables to score detection, which needs no sensor files or maps.")
    title = f"{found.format} tables, version {found.version}, in {found.folder}"
    return "\n\n".join([title, *(textwrap.indent(block, "  ") for block in blocks)])


def scenes_text(found: ScenesInventory) -> str:
    counts = [
        ["Logs", f"{found.logs:,}"],
        ["First-stage scenes", f"{found.first_stage_scenes:,}"],
        ["Second-stage scenes", f"{found.second_stage_scenes:,}"],
    ]
    title = f"{found.format}, by its first scene, in {found.folder}"
    return "\n".join([title, "", *(f"  {line}" for line in [*aligned(counts), "", found.supports])])


def _share(held: Held) -> str:
    return f"{held.present:,}" + (f" of {held.listed:,}" if held.present < held.listed else "")
