"""What a road user sees of the others: boxes along its own way, and to the left of it."""

from __future__ import annotations

from roadtest.base.arrays import F64, I64, Array
from roadtest.kernels.angles import cos_sin
from roadtest.kernels.jit import inlined, kernel
from roadtest.synth.mixed.users import PEDESTRIAN, RATE_HZ, User
from roadtest.synth.mixed.ways import (
    APPROACH_M,
    FIRST_HOOK,
    FIRST_WALK,
    HEADING,
    STEP_M,
    TURN_RIGHT,
    WAYS_PER_ARM,
    X,
    Y,
)

# The gaps to another ahead and behind, its sides, and its speed along the way.
AHEAD, BEHIND, RIGHT_SIDE, LEFT_SIDE, SPEED = range(5)
SEEN_FIELDS = 5


@inlined
def point_at(station_m: float, points: F64) -> int:
    return int(min(max(station_m / STEP_M, 0.0), points.shape[1] - 1.0))


@kernel
def look(points: F64, users: Array, present: I64, index: int, seen: F64) -> int:
    """Fill rows of `seen` with the users near this one's way, and count them."""
    user, count = users[index], 0
    sight_m = 12 + 4 * user.speed_mps
    cos, sin = cos_sin(points[user.way, point_at(user.station_m, points), HEADING])
    own_m = user.length_m / 2 + abs(user.sin * cos - user.cos * sin) * user.width_m / 2
    for other_index in present:
        other = users[other_index]
        x, y = other.x - user.x, other.y - user.y
        ahead_m = x * user.cos + y * user.sin
        if other_index == index or not -25 < ahead_m < sight_m or x * x + y * y > sight_m**2 + 600:
            continue
        if user.label == PEDESTRIAN != other.label and other.stuck > RATE_HZ:
            continue  # It has stopped to let people cross.
        station_m, along_m, left_m = user.station_m + ahead_m, 0.0, 0.0
        for _ in range(4):
            at = point_at(station_m, points)
            here = points[user.way, at]
            cos, sin = cos_sin(here[HEADING])
            x, y = other.x - here[X], other.y - here[Y]
            along_m, left_m = x * cos + y * sin, y * cos - x * sin
            station_m = at * STEP_M + along_m
            if -STEP_M < along_m < 2 * STEP_M:
                break
        if abs(left_m - user.left_m) > 9 or abs(along_m) > 3:
            continue
        along, across = (
            abs(other.cos * cos + other.sin * sin),
            abs(other.sin * cos - other.cos * sin),
        )
        half_length_m = (along * other.length_m + across * other.width_m) / 2
        half_width_m = (across * other.length_m + along * other.width_m) / 2
        # Its sides take in where it is drifting. People on foot are given the most time.
        foresight_s = 0.9 if along > 0.5 else 0.0
        if (other.label == PEDESTRIAN) != (user.label == PEDESTRIAN):
            foresight_s = 2.5 if other.label == PEDESTRIAN else 1.0
        drift_m = (other.vy * cos - other.vx * sin) * foresight_s
        row, apart_m = seen[count], station_m - user.station_m
        row[AHEAD], row[BEHIND] = (
            apart_m - half_length_m - own_m,
            -apart_m - half_length_m - own_m,
        )
        row[RIGHT_SIDE] = left_m - half_width_m + min(drift_m, 0.0)
        row[LEFT_SIDE] = left_m + half_width_m + max(drift_m, 0.0)
        row[SPEED] = other.vx * cos + other.vy * sin
        if other.way // WAYS_PER_ARM == user.way // WAYS_PER_ARM and other.way != user.way:
            # Of one that turns off and one on its right, the one behind waits.
            rank, other_rank = _rank(user), _rank(other)
            if _veers(other) and other_rank > rank >= 0 and left_m > user.left_m and apart_m > 0:
                row[RIGHT_SIDE] = -20.0
            if _veers(user) and rank > other_rank >= 0 and left_m < user.left_m and apart_m > 0:
                row[LEFT_SIDE] = max(row[LEFT_SIDE], user.left_m)
        count += 1
    return count


@inlined
def _veers(user: User) -> bool:
    """Whether it is about to cross the path of those on its right."""
    place = user.way % WAYS_PER_ARM
    until_m = APPROACH_M + (12 if place == TURN_RIGHT else 22)
    return bool(TURN_RIGHT <= place < FIRST_WALK and APPROACH_M - 30 < user.station_m < until_m)


@inlined
def _rank(user: User) -> int:
    """How far to the right it is bound, and -1 on foot."""
    place = user.way % WAYS_PER_ARM
    return -1 if place >= FIRST_WALK else 2 if place == TURN_RIGHT else int(place >= FIRST_HOOK)


@inlined
def in_the_way(row: F64, left_m: float, half_width_m: float) -> bool:
    return bool(row[RIGHT_SIDE] < left_m + half_width_m and row[LEFT_SIDE] > left_m - half_width_m)
