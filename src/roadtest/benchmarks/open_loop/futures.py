"""Where the ego vehicle went from each frame on, and a guess at it from its motion alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64, Array, Mask
from roadtest.base.errors import InputError
from roadtest.formats.nuscenes.sound_poses import sound_lidar_poses
from roadtest.formats.nuscenes.store import BROKEN_LINK, Store
from roadtest.geometry.rotations import yaw_of
from roadtest.metrics.open_loop import STEPS

_BOX_BOTTOM_M = -0.78  # UniAD follows the bottom of the ego's box, which it centres on the lidar.
_STEP_S = 0.5


@dataclass(frozen=True, eq=False)
class Futures:
    """F frames. The (F, 7) axes are now and the six steps; past a scene's end they repeat."""

    rows: I64  # (F, 7) of sample.json
    known: Mask  # (F, 6) the scene has that step.
    global_from_ego: F64  # (F, 7, 3, 4)
    ego_from_lidar: F64  # (F, 7, 3, 4)

    def __getitem__(self, frames: slice | I64) -> Futures:
        return Futures(*(values[frames] for values in vars(self).values()))

    @property
    def global_from_lidar(self) -> F64:
        product: F64 = np.einsum(
            "...ij,...jk->...ik", self.global_from_ego[..., :3], self.ego_from_lidar
        )
        product[..., 3] += self.global_from_ego[..., 3]
        return product

    def path_m(self, axes: str) -> F64:
        """(F, 6, 2) how far the lidar moves, along its own axes or the `ego`'s."""
        lidar = self.global_from_lidar
        now = (self.global_from_ego if axes == "ego" else lidar)[:, :1]
        return turned_back(now, lidar[:, 1:, :, 3] - lidar[:, :1, :, 3])[..., :2]

    def uniad_path_m(self) -> F64:
        bottom_m = np.einsum("...ij,j->...i", self.ego_from_lidar, [0, 0, _BOX_BOTTOM_M, 1])
        later, now = self.global_from_ego[:, 1:], (slice(None), slice(1))
        turned_m = np.einsum("...ij,...j->...i", later[..., :3], bottom_m[:, 1:])
        return as_uniad_moves(
            turned_m, later[..., 3], self.global_from_ego[now], self.ego_from_lidar[now]
        )

    def in_ego_axes(self, plans_m: F64) -> F64:
        """(F, 6, 2) points in the lidar's plane, as displacements along the ego's axes."""
        turned: F64 = np.einsum("fij,ftj->fti", self.ego_from_lidar[:, 0, :2, :2], plans_m)
        return turned

    def in_lidar_frame(self, plans_m: F64) -> F64:
        return unturned(self.ego_from_lidar[:, 0], plans_m)


def unturned(poses: F64, vectors_m: F64) -> F64:
    """What (F, T, 2) vectors were before (F, 3, 4) poses turned them and their z was dropped."""
    back: F64 = np.einsum("fij,ftj->fti", np.linalg.pinv(poses[:, :2, :2]), vectors_m)
    return back


def turned_back(poses: F64, vectors: F64) -> F64:
    back: F64 = np.einsum("...ji,...j->...i", poses[..., :3], vectors)
    return back


def as_uniad_moves(from_ego_m: F64, ego_m: F64, global_from_ego: F64, ego_from_lidar: F64) -> F64:
    """x and y in a lidar's frame, of points given along the map's axes from an ego's position.

    UniAD adds the map position in float32. For a standing ego that rounding decides the cell.
    """
    single = np.float32
    on_map = from_ego_m.astype(single) + ego_m.astype(single)
    moved_m = (on_map - global_from_ego[..., 3].astype(single)).astype(float)
    in_ego_m = turned_back(global_from_ego, moved_m)
    return turned_back(ego_from_lidar, in_ego_m - ego_from_lidar[..., 3])[..., :2]


def read_futures(store: Store, rows: I64) -> Futures:
    chain, known = [rows], []
    for _ in range(STEPS):
        following = _neighbours(store, "next", chain[-1])
        known.append(following >= 0)
        chain.append(np.where(following >= 0, following, chain[-1]))
    used, place = np.unique(np.stack(chain, axis=1), return_inverse=True)
    place = place.reshape(len(rows), -1)
    ego, lidar = (poses.matrices[place] for poses in sound_lidar_poses(store, used))
    return Futures(used[place], np.stack(known, axis=1), ego, lidar)


def _neighbours(store: Store, field: str, rows: I64) -> Array:
    found = store.column("sample", field)[rows]
    if (found == BROKEN_LINK).any():
        token = store.texts("sample", "token", rows[found == BROKEN_LINK][:1])[0]
        raise InputError(
            f"{store.path('sample')}: record {token!r}: {field} points to no record. Use the "
            "complete tables, or clear the link."
        )
    return found


def baseline_m(store: Store, futures: Futures) -> F64:
    """(F, 6, 2) in the ego's axes: on at the speed and turn rate since the keyframe before.

    A scene's first frame has none, and takes them up to the next one, as VAD's ego state does.
    """
    rows = futures.rows
    before = _neighbours(store, "prev", rows[:, 0])
    ends = np.where(before >= 0, [before, rows[:, 0]], rows[:, :2].T)
    first, second = (sound_lidar_poses(store, end)[0] for end in ends)
    elapsed_s = 1e-6 * np.diff(store.column("sample", "timestamp")[ends], axis=0)[0]
    scale = _STEP_S / np.where(elapsed_s > 0, elapsed_s, _STEP_S)
    moved = (first.inverse() @ second).translation_m
    step_m = scale * np.copysign(np.hypot(moved[:, 0], moved[:, 1]), moved[:, 0])
    turn_rad = scale * yaw_of((first.inverse() @ second).rotation_wxyz)
    # On a circle, each chord points half a step's turn further than the heading at its start.
    heading = np.exp(1j * turn_rad[:, None] * np.arange(1, STEPS + 1))
    axle = (step_m[:, None] * heading * np.exp(-0.5j * turn_rad[:, None])).cumsum(axis=1)
    mount = futures.ego_from_lidar[:, 0, :1, 3] + 1j * futures.ego_from_lidar[:, 0, 1:2, 3]
    lidar = axle + mount * (heading - 1)
    return np.stack([lidar.real, lidar.imag], axis=-1)
