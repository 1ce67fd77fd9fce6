"""Running forecasters over one dataset. Each batch of samples is cut once, for all of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from roadtest.base.arrays import F64, positions_in
from roadtest.base.errors import counted
from roadtest.base.files import PathLike
from roadtest.base.progress import progress
from roadtest.benchmarks.forecast import sources
from roadtest.benchmarks.forecast.challenge import Challenge, open_challenge
from roadtest.benchmarks.forecast.checks import FAR_M, start_errors
from roadtest.benchmarks.forecast.evaluation import Columns, descriptions, joined
from roadtest.benchmarks.forecast.forecasters import ORACLE, forecast, known_targets, trained_on
from roadtest.benchmarks.forecast.protocol import AV2, NUSCENES, ForecastProtocol, wants_tags
from roadtest.benchmarks.forecast.run import EXAMPLES, Example, ForecastRun, MapOf, worst
from roadtest.benchmarks.forecast.scoring import Paired
from roadtest.benchmarks.forecast.truth import Truth
from roadtest.benchmarks.run import inputs_of
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.tracks.cautions import caution_findings
from roadtest.formats.tracks.nuscenes import scenes_of
from roadtest.formats.tracks.recordings import Recordings, read_part
from roadtest.model.finding import Finding
from roadtest.model.recording import Recording
from roadtest.model.resampling import STEP_S
from roadtest.model.road_map import LANE_LAYERS
from roadtest.model.scenario import KINDS
from roadtest.sim.forecasting.physics import (
    closest_paths,
    constant_velocity,
    kinematics,
    physics_paths,
)
from roadtest.sim.forecasting.samples import Content, batches_of
from roadtest.sim.forecasting.targets import Choice, Targets, choose_targets, on_clock


@dataclass(frozen=True)
class Trial:
    protocol: ForecastProtocol
    forecasters: dict[str, Any]
    tags: bool | None
    workers: int | None


def on_recordings(
    trial: Trial, title: str, dataset: Recordings | Sequence[Recording], choice: Choice
) -> dict[str, ForecastRun]:
    on_disk = isinstance(dataset, Recordings)
    parts: Sequence[Any] = dataset.parts if isinstance(dataset, Recordings) else dataset
    if trial.protocol is AV2 and isinstance(dataset, Recordings):
        sources.av2_split(dataset)
    tags, left_out, laneless = wants_tags(trial.tags, len(parts)), Counter[str](), 0
    described: list[Columns] = []
    cautions, far, known = set[str](), Counter[str](), Counter[str]()
    figures: dict[str, list[Columns]] = {name: [] for name in trial.forecasters}
    examples: dict[str, list[Example]] = {name: [] for name in trial.forecasters}
    with progress(f"Forecasting in {title}", len(parts), quiet=not on_disk) as advance:
        for at, part in enumerate(parts):
            for recording in read_part(part) if on_disk else [part]:
                targets = targets_of(trial.protocol, recording, choice)
                left_out.update(targets.left_out)
                cautions.update(recording.cautions)
                for name, forecaster in trial.forecasters.items():
                    known[name] += known_targets(forecaster, targets)
                for samples, truth in sources.batches(targets, at, Content(), tags):
                    seen = samples.observed
                    lanes = seen.polyline_valid & np.isin(seen.polyline_layer, LANE_LAYERS)
                    laneless += int((~lanes.any(axis=1)).sum())
                    described.append({**descriptions(truth), "part": truth.part})
                    for name, forecaster in trial.forecasters.items():
                        if forecaster is ORACLE:
                            own_m, probability = _oracle(truth, kinematics(seen), STEP_S)
                        else:
                            own_m, probability = forecast(name, forecaster, samples, trial.protocol)
                        modes = truth.to_map(own_m), probability
                        far[name] += int((start_errors(truth, modes[0]).min(axis=1) > FAR_M).sum())
                        figures[name].append(Paired(trial.protocol, truth, *modes, None).figures())
                        found = worst(figures[name][-1][trial.protocol.figures[0]], truth, *modes)
                        found = sorted(examples[name] + found, key=lambda one: -one.badness)
                        examples[name] = found[:EXAMPLES]
            advance(1)
    if not described:
        raise sources.no_targets(title, left_out)
    columns = joined(described)
    part_of = columns.pop("part")
    map_of: MapOf = lambda part, scenario: parts[part].road_map  # noqa: E731
    facts = {"left_out": dict(left_out), "targets_without_lanes": laneless}
    facts["targets_rule"] = "focal" if trial.protocol is AV2 else choice.rule
    if isinstance(dataset, Recordings):
        columns |= sources.source_names(dataset, part_of)
        map_of, facts["format"] = sources.maps_of(dataset), dataset.format
    findings = caution_findings(cautions, title)
    if laneless:
        message = f"{laneless:,} of {len(part_of):,} targets have no lane in reach."
        findings.append(Finding("no-lanes", "note", message, "A forecaster must do without."))
    return {
        name: ForecastRun(
            trial.protocol,
            columns | joined(figures[name]),
            trial.protocol.figures,
            facts,
            findings + _far_starts(name, far[name]) + trained_on(name, known[name], len(part_of)),
            examples[name],
            map_of,
            workers=trial.workers,
            inputs=inputs_of(data=dataset.path if isinstance(dataset, Recordings) else None),
        )
        for name in trial.forecasters
    }


def _far_starts(name: str, count: int) -> list[Finding]:
    message = f"Every mode of {name} starts over {FAR_M:g} m away for {counted(count, 'target')}."
    fix = "Return positions in each target's own frame."
    return [Finding("far-start", "warning", message, fix)] if count else []


def on_challenge(
    trial: Trial, data: PathLike, version: str | None, split: SplitLike | None
) -> dict[str, ForecastRun]:
    """Constant velocity and the oracle are the devkit's, on its own measure of the state."""
    challenge = open_challenge(data, version, split)
    keys = challenge.targets or []
    rows = challenge.rows(keys)
    truth, state = challenge.truth(keys, rows), challenge.kinematics(rows)
    if wants_tags(trial.tags, len(set(truth.scene))):
        truth = challenge.tagged(truth)
    runs = {}
    for name, forecaster in trial.forecasters.items():
        known = 0
        if forecaster is ORACLE:
            own_m, probability = _oracle(truth, state, NUSCENES.step_s)
        elif forecaster is constant_velocity:
            own_m = physics_paths(state, NUSCENES.steps, NUSCENES.step_s)[:, -1:]
            probability = np.ones((len(truth), 1))
        else:
            own_m, probability, known = challenge_modes(challenge, truth, name, forecaster)
        paired = Paired(NUSCENES, truth, truth.to_map(own_m), probability, None)
        off_road, found = challenge.off_road(truth, paired.position_m, probability)
        found += trained_on(name, known, len(truth))
        figures = paired.figures() | off_road
        run = paired.run(figures, challenge.facts, found, challenge.map_of, trial.workers)
        runs[name] = replace(run, inputs=inputs_of(data=challenge.store))
    return runs


def challenge_modes(
    challenge: Challenge, truth: Truth, name: str, forecaster: Any
) -> tuple[F64, F64, int]:
    """Also the number of `known_targets`."""
    known = 0
    position_m = np.full((len(truth), NUSCENES.most_modes, NUSCENES.steps, 2), np.nan)
    probability, stride = np.full(position_m.shape[:2], np.nan), round(NUSCENES.step_s / STEP_S)
    for part in scenes_of(challenge.store):
        if len(rows := np.flatnonzero(truth.part == part.options["scene"])):
            recording = on_clock(next(read_part(part)))
            frame = np.abs(recording.frame_us - truth.time_us[rows, None]).argmin(axis=1)
            targets = Targets(
                recording, positions_in(recording.ids, list(truth.track[rows])), frame
            )
            known += known_targets(forecaster, targets)
            for samples in batches_of(targets):
                own_m, shares = forecast(name, forecaster, samples, NUSCENES)
                own, rows = (rows[: len(samples)], slice(shares.shape[1])), rows[len(samples) :]
                position_m[own], probability[own] = own_m[:, :, stride - 1 :: stride], shares
    modes = np.isfinite(probability).any(axis=0)
    return position_m[:, modes], probability[:, modes], known


def _oracle(truth: Truth, state: F64, step_s: float) -> tuple[F64, F64]:
    paths_m = physics_paths(state, truth.valid.shape[1], step_s)
    chosen_m = closest_paths(paths_m, truth.from_map(truth.future_m), truth.valid)
    return chosen_m, np.ones((len(truth), 1))


def targets_of(protocol: ForecastProtocol, recording: Recording, choice: Choice) -> Targets:
    if protocol is not AV2 or recording.focus is None:
        return choose_targets(recording, choice)
    focus = replace(recording.focus, to_predict=recording.focus.of_interest)
    return choose_targets(replace(recording, focus=focus), Choice("dataset", KINDS))
