"""How road users move: each follows its way, brakes for what is in it, and may slip past.

Arithmetic is plain, so that every machine gives the same traffic.
"""

from __future__ import annotations

import math

from roadtest.base.arrays import F64, I64, Array
from roadtest.kernels.angles import cos_sin, wrapped
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import Rectangle, meet
from roadtest.sim.idm import Driver, idm_acceleration
from roadtest.synth.mixed.crossing import CYCLE_S
from roadtest.synth.mixed.seeing import (
    AHEAD,
    BEHIND,
    LEFT_SIDE,
    RIGHT_SIDE,
    SPEED,
    in_the_way,
    look,
    point_at,
)
from roadtest.synth.mixed.users import MOTORCYCLE, RATE_HZ, User
from roadtest.synth.mixed.ways import (
    APPROACH_M,
    CURVATURE,
    FASTEST,
    FIRST_HOOK,
    FIRST_WALK,
    HEADING,
    LEFTMOST,
    RIGHTMOST,
    STEP_M,
    TURN_LEFT,
    WAYS_PER_ARM,
    Ways,
    X,
    Y,
)

_STEP_S, _THINK_FRAMES, _IDLE_FRAMES, _PATIENCE_FRAMES = 1 / RATE_HZ, 3, 12, 20 * RATE_HZ


@kernel
def advance(
    ways: Ways, users: Array, present: I64, tally: I64, frames: I64, seen: F64, log: F64
) -> int:
    """Go through some frames, and return the number of rows logged.

    `tally` counts the users that are present and those that have arrived. A row of `log` is a user,
    a frame, x, y, yaw and the velocity.
    """
    rows, count, arrived = 0, tally[0], tally[1]
    for frame in frames:
        newcomer = -1
        if arrived < len(users) and users[arrived].arrival == frame:
            if count < len(present):
                newcomer = present[count] = arrived
                user = users[arrived]
                user.left_m = user.aim_m = user.home_m
                user.speed_mps, user.yaw_rad = user.wanted_mps, ways.points[user.way, 0, HEADING]
                count += 1
            arrived += 1
        kept = crossing = 0
        for index in present[:count]:
            user = users[index]
            _move(ways.points, user)
            crossing |= _phase(user) * _is_crossing(ways, user)
            # Two that block each other would stop the whole crossing for good.
            waits = user.speed_mps < 0.1 and user.station_m > ways.gates[user.way, 0, 0]
            user.stuck = user.stuck + 1 if waits and not user.held else 0
            user.touched |= user.stuck > _PATIENCE_FRAMES
            if user.station_m < ways.length_m[user.way] and user.stuck <= _PATIENCE_FRAMES:
                present[kept] = index
                kept += 1
        count = kept
        for index in present[:count]:
            user = users[index]
            moves = user.speed_mps > 0
            if (frame - user.arrival) % (_THINK_FRAMES if moves else _IDLE_FRAMES) == 0:
                others = look(ways.points, users, present[:count], index, seen)
                if index == newcomer and not _finds_room(user, seen[:others]):
                    count -= 1
                    break
                _steer(ways.points, user, seen[:others])
                user.wish_mps2 = _pace(ways, user, seen[:others], frame * _STEP_S, crossing)
            for other in present[: count if moves else 0]:
                if index != other != newcomer and _touch(user, users[other]):
                    users[other if users[other].label > user.label else index].touched = 1
            row = log[rows]
            row[0], row[1], row[2], row[3] = index, frame, user.x, user.y
            row[4], row[5], row[6] = user.yaw_rad, user.vx, user.vy
            rows += 1
    tally[0], tally[1] = count, arrived
    return rows


@inlined
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inlined
def _phase(user: User) -> int:
    """A bit for each of the four phases of the lights."""
    return int(1 << (user.way // WAYS_PER_ARM % 2 * 2 + (user.way % WAYS_PER_ARM == TURN_LEFT)))


@inlined
def _is_crossing(ways: Ways, user: User) -> bool:
    """Whether those whose light turns green must wait for it."""
    place = user.way % WAYS_PER_ARM
    until_m = ways.length_m[user.way] - APPROACH_M - 8 - 2.5 * user.speed_mps
    if place >= FIRST_HOOK:
        until_m = ways.gates[user.way, 1, 0] - 3.5
    return bool(place < FIRST_WALK and APPROACH_M < user.station_m < until_m)


@inlined
def _touch(a: User, b: User) -> bool:
    return abs(a.x - b.x) + abs(a.y - b.y) < a.length_m + b.length_m and meet(
        Rectangle(a.x, a.y, a.cos, a.sin, a.length_m / 2 + 0.02, a.width_m / 2 + 0.02),
        Rectangle(b.x, b.y, b.cos, b.sin, b.length_m / 2, b.width_m / 2),
    )


@kernel
def _move(points: F64, user: User) -> None:
    """The middle of the box follows the way, and the rear wheels trail it."""
    nimble = user.label >= MOTORCYCLE
    change = (9.0 if nimble else 3.0) * _STEP_S
    user.push_mps2 += _clip((user.wish_mps2 - user.push_mps2) / 3, -change, change / 1.5)
    user.push_mps2 = max(user.push_mps2, -4 * user.speed_mps)  # Ease into a stop.
    user.speed_mps += user.push_mps2 * _STEP_S
    if user.speed_mps < 0.01 and user.wish_mps2 < 0.1:
        user.speed_mps = user.push_mps2 = 0.0
    step_m = user.speed_mps * _STEP_S
    reach_m = 0.8 + 0.75 * user.speed_mps if nimble else 6 + 1.5 * user.speed_mps
    slant_rad = _clip((user.aim_m - user.left_m) / reach_m, -0.35, 0.35)
    slant_rad = _clip(slant_rad, -1.3 / (user.speed_mps + 0.1), 1.3 / (user.speed_mps + 0.1))
    user.slant_rad += (slant_rad - user.slant_rad) * 3.5 * step_m / reach_m
    forward, sideways = cos_sin(user.slant_rad)
    curvature = points[user.way, point_at(user.station_m, points), CURVATURE]
    user.station_m += step_m * forward / max(1 - curvature * user.left_m, 0.3)
    user.left_m += step_m * sideways

    at = point_at(user.station_m, points)
    here, after, share = (
        points[user.way, at],
        points[user.way, at + 1],
        user.station_m / STEP_M - at,
    )
    heading_rad = here[HEADING] + share * (after[HEADING] - here[HEADING])
    cos, sin = cos_sin(heading_rad)
    user.x = here[X] + share * (after[X] - here[X]) - user.left_m * sin
    user.y = here[Y] + share * (after[Y] - here[Y]) + user.left_m * cos
    user.vx = user.speed_mps * (cos * forward - sin * sideways)
    user.vy = user.speed_mps * (sin * forward + cos * sideways)
    slip_rad = wrapped(heading_rad + user.slant_rad - user.yaw_rad)
    user.yaw_rad += min(step_m / (0.28 * user.length_m), 1.0) * slip_rad
    user.cos, user.sin = cos_sin(user.yaw_rad)


@kernel
def _finds_room(user: User, seen: F64) -> bool:
    """For a newcomer, which also slows to the pace of those ahead."""
    for row in seen:
        if in_the_way(row, user.left_m, user.width_m / 2 + 0.4):
            spare_m = row[AHEAD] - 1.5 * user.least_gap_m - user.headway_s * max(row[SPEED], 0.0)
            if spare_m < 0:
                return False
            share = min(math.sqrt(row[SPEED] ** 2 + 1.5 * spare_m) / user.speed_mps, 1.0)
            user.speed_mps, user.vx, user.vy = (
                share * user.speed_mps,
                share * user.vx,
                share * user.vy,
            )
    return True


@kernel
def _steer(points: F64, user: User, seen: F64) -> None:
    """Aim for the place across the way that has the longest free run and can be reached."""
    speed_mps, here = user.speed_mps, points[user.way, point_at(user.station_m, points)]
    half_m = user.width_m / 2 + user.clearance_m * (1 + speed_mps / 20)
    right_m, left_m = user.left_m - 4, user.left_m + 4
    for row in seen:
        closing_mps = speed_mps - row[SPEED]
        ahead_m = 0.2 + 0.15 * speed_mps + max(closing_mps, 0.0) ** 2 / 4
        behind_m = 0.6 + 0.25 * row[SPEED] + min(closing_mps, 0.0) ** 2 / 2 - min(closing_mps, 0.0)
        if row[AHEAD] < ahead_m and row[BEHIND] < behind_m:
            if row[RIGHT_SIDE] > user.left_m + user.width_m / 4:
                left_m = min(left_m, row[RIGHT_SIDE] - half_m)
            elif row[LEFT_SIDE] < user.left_m - user.width_m / 4:
                right_m = max(right_m, row[LEFT_SIDE] + half_m)
    aim_m = home_m = user.home_m + user.wander_m * cos_sin(user.wander_rad + user.station_m / 14)[1]
    low_m, high_m = home_m - 0.15, home_m + 0.15
    if user.roams:
        low_m, high_m = here[RIGHTMOST], here[LEFTMOST]
        best, horizon_m = -math.inf, 3.5 * user.wanted_mps
        for place in range(int((high_m - low_m) / 0.15) + 2):
            place_m = min(low_m + place * 0.15, high_m) if place else _clip(home_m, low_m, high_m)
            free_m = horizon_m
            for row in seen:
                if row[AHEAD] > row[BEHIND] and in_the_way(row, place_m, half_m):
                    free_m = min(free_m, row[AHEAD] + 2.5 * row[SPEED])
            worth = 10 * free_m / horizon_m - 0.35 * abs(place_m - home_m)
            worth -= 0.2 * abs(place_m - user.aim_m)
            worth -= 20 * max(right_m - place_m, place_m - left_m, 0.0)
            if worth > best:
                best, aim_m = worth, place_m
    aim_m = _clip(aim_m, right_m, left_m) if right_m < left_m else (right_m + left_m) / 2
    user.aim_m = _clip(aim_m, min(low_m, user.left_m), max(high_m, user.left_m))


@kernel
def _pace(ways: Ways, user: User, seen: F64, time_s: float, crossing: int) -> float:
    """The acceleration that bends, lights and those ahead allow."""
    speed_mps, nimble = user.speed_mps, user.label >= MOTORCYCLE
    fastest_mps = ways.points[user.way, point_at(user.station_m + speed_mps, ways.points), FASTEST]
    wish_mps2 = _follow(user, min(user.wanted_mps, fastest_mps), 1e3, speed_mps)
    half_m = (user.width_m + abs(user.slant_rad) * user.length_m) / 2
    for row in seen:
        margin_m = (0.12 if nimble else 0.25) if row[AHEAD] > 0 else 0.05
        if row[AHEAD] > row[BEHIND] and in_the_way(row, user.left_m, half_m + margin_m):
            wish_mps2 = min(wish_mps2, _follow(user, user.wanted_mps, row[AHEAD], row[SPEED]))
    held = 0
    for gate in ways.gates[user.way]:
        gap_m = gate[0] - user.station_m - user.length_m / 2
        since_s = time_s - gate[1] - 0.6
        closed = since_s - CYCLE_S * math.floor(since_s / CYCLE_S) > gate[2] - 1.0
        closed |= gate[0] == APPROACH_M and crossing & ~_phase(user) != 0
        if closed and gap_m > 0 and (user.held or speed_mps**2 < 4.6 * gap_m):
            wish_mps2, held = min(wish_mps2, _follow(user, user.wanted_mps, gap_m, 0.0)), 1
        if gap_m > 0:
            break
    user.held = held
    return wish_mps2


@kernel
def _follow(user: User, wanted_mps: float, gap_m: float, lead_mps: float) -> float:
    speed_mps, nimble = user.speed_mps, user.label >= MOTORCYCLE
    braking_mps2 = 3.0 if nimble else 2.0
    driver = Driver(user.least_gap_m, user.headway_s, user.acceleration_mps2, braking_mps2, 4)
    lead_mps = max(lead_mps, 0.0)
    # One that draws away quickly needs no more than the least gap.
    away_mps = 2 * user.headway_s * math.sqrt(user.acceleration_mps2 * braking_mps2)
    wish_mps2 = idm_acceleration(
        driver, speed_mps, wanted_mps, gap_m, min(lead_mps, speed_mps + away_mps)
    )
    closing_mps = max(speed_mps - lead_mps, 0.0)
    needed_mps2 = closing_mps**2 / (2 * max(gap_m - user.least_gap_m / 2 - closing_mps / 4, 0.05))
    if needed_mps2 > braking_mps2 or gap_m < user.least_gap_m / 2:
        wish_mps2 = min(wish_mps2, -_clip(needed_mps2, 1.0, 6.0 if nimble else 3.6))
    return wish_mps2
