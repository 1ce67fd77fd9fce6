import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from roadtest import Boxes, InputError
from roadtest.geometry.plane import box_corners
from roadtest.geometry.rotations import angle_between, yaw_of
from roadtest.model.taxonomy import LT3D, Taxonomy
from roadtest.nn import Grid, GroupFreeHead, HeadOutput, decode_boxes
from roadtest.nn.suppression import unsuppressed
from roadtest.nn.targets import gaussian_radius
from roadtest.sensors.dataset import Sensors

GRID = Grid(0.5, rows=8, columns=12, corner_m=(-2.0, 1.0))


def children(*places_m, label="child", size_m=(0.5, 0.4, 1.0), velocity_mps=(1.0, -2.0)):
    count = len(places_m)
    return Boxes.from_arrays(
        "0",
        center_m=[(*place, 0.6) for place in places_m],
        size_lwh_m=[size_m] * count,
        yaw_rad=[math.pi / 2] * count,
        velocity_mps=[velocity_mps] * count,
        label=[label] * count,
    )


def assert_decodes(boxes, grid, taxonomy=LT3D, **options):
    targets = GroupFreeHead(4, taxonomy, **options).targets(boxes, grid)
    found = decode_boxes(targets.heat, targets.box, grid, taxonomy.classes, boxes.samples)
    boxes = boxes.recoded(taxonomy.classes, [""])
    assert found.sample_start.tolist() == boxes.sample_start.tolist()
    assert (found.score == 1).all()
    a, b = (np.lexsort([each.center_m[:, 0], each.sample]) for each in (found, boxes))
    assert found.label[a].tolist() == boxes.label[b].tolist()
    for column in ("center_m", "size_lwh_m", "velocity_mps"):
        expected = np.nan_to_num(getattr(boxes, column)[b])
        assert getattr(found, column)[a] == pytest.approx(expected, abs=1e-5)
    assert (
        angle_between(yaw_of(found.rotation_wxyz[a]), yaw_of(boxes.rotation_wxyz[b])) < 1e-6
    ).all()


def test_a_box_heats_its_class_and_its_ancestors():
    head = GroupFreeHead(4, spread=False)
    assert head.heatmaps[18:] == ("vehicle", "pedestrian", "movable", "object")
    targets = head.targets(children((0.6, 2.4)), GRID)
    assert np.argwhere(targets.heat[0] == 1).tolist() == [[9, 2, 5], [19, 2, 5], [21, 2, 5]]
    tail = [math.exp(-(step**2) / (2 * (5 / 6) ** 2)) for step in (1, 2)]
    assert targets.heat[0, 9, 2, 5:9] == pytest.approx([1, *tail, 0])
    expected = [0.2, 0.8, 0.6, math.log(0.5), math.log(0.4), 0, 1, 0, 1, -2]
    assert targets.box[0, :, 2, 5] == pytest.approx(expected, abs=1e-6)
    assert targets.weight[0].sum(axis=(1, 2)) == pytest.approx([1] * 8 + [0.2] * 2)
    assert np.count_nonzero(targets.weight) == 10
    assert len(GroupFreeHead(4, hierarchy=False).heatmaps) == 18


@given(st.floats(0.1, 200), st.floats(0.1, 200))
def test_the_radius_is_the_least_of_centerpoints_three(a, b):
    o = 0.1
    r1 = (a + b + math.sqrt((a + b) ** 2 - 4 * a * b * (1 - o) / (1 + o))) / 2
    r2 = a + b + math.sqrt((a + b) ** 2 - 4 * a * b * (1 - o))
    r3 = -o * (a + b) + math.sqrt((o * (a + b)) ** 2 + 4 * o * (1 - o) * a * b)
    assert gaussian_radius(np.array([a]), np.array([b])) == max(2, int(min(r1, r2, r3)))


@given(st.integers(0, 10_000), st.sampled_from([0.2, 0.6]), st.booleans())
def test_decoding_the_targets_returns_the_boxes(seed, cell_m, spread):
    random = np.random.default_rng(seed)
    places_m = np.array([(x, y) for x in (-10, 0, 10) for y in (-5, 5)] * 2)
    boxes = Boxes.from_arrays(
        ["a"] * 6 + ["b"] * 6,
        center_m=np.pad(places_m, ((0, 0), (0, 1))) + random.uniform(-1, 1, (12, 3)),
        size_lwh_m=random.uniform(0.2, [9, 3, 4], (12, 3)),
        yaw_rad=random.uniform(-4, 4, 12),
        velocity_mps=random.normal(0, 5, (12, 2)),
        label=random.integers(18, size=12),
        classes=LT3D.classes,
    ).select(["a", "empty", "b"])
    grid = Grid(cell_m, round(13.2 / cell_m), round(24 / cell_m), (-12.0, -6.6))
    assert_decodes(boxes, grid, spread=spread)


def test_neighbours_in_a_crowd_both_come_out():
    crowd = children((0.6, 2.4), (1.1, 2.4))
    assert_decodes(crowd, GRID)
    targets = GroupFreeHead(4).targets(crowd, GRID)
    targets.heat[0, 9, 2, 6] = 0.8
    assert decode_boxes(targets.heat, targets.box, GRID, LT3D.classes).score == pytest.approx(
        [1, 0.8]
    )


def test_decoding_returns_the_real_keyframes_boxes(reference):
    boxes = Sensors(reference / "data/nuscenes-keyframe")[0]["LIDAR_TOP"].boxes("ego")
    taxonomy = Taxonomy(dict.fromkeys(boxes.classes, 100))
    assert len(boxes) == 68
    assert_decodes(boxes, Grid.centered(0.4, 420), taxonomy)


def test_classes_do_not_suppress_each_other_and_ancestors_do_not_come_out():
    targets = GroupFreeHead(4).targets(children((0.6, 2.4)), GRID)
    targets.heat[0, 8] = targets.heat[0, 9] / 2
    found = decode_boxes(targets.heat, targets.box, GRID, LT3D.classes)
    assert [found.classes[label] for label in found.label] == ["child", "adult"]
    assert found.score.tolist() == [1, 0.5]


def test_the_loss_of_one_cell():
    head, grid = GroupFreeHead(4), Grid(1.0, 1, 1, (0.0, 0.0))
    output = HeadOutput(torch.zeros(1, 22, 1, 1), torch.zeros(1, 10, 1, 1))
    known = 0.5 + 0.25 + 0.6 + math.log(2) + math.log(2.5) + 1
    for velocity_mps, error in [((1, -2), known + 0.2 * 3), ((math.nan, math.nan), known)]:
        terms = head.loss(
            output, head.targets(children((0.5, 0.25), velocity_mps=velocity_mps), grid)
        )
        assert terms["heat"].item() == pytest.approx(22 * math.log(2) / 4 / 3)
        assert terms["box"].item() == pytest.approx(error / 4)
    for nothing in (children(), children((-0.5, 0.5))):
        terms = head.loss(output, head.targets(nothing, grid))
        assert [term.item() for term in terms.values()] == pytest.approx([22 * math.log(2) / 4, 0])


def test_the_head_learns_on_any_feature_map_with_any_tree():
    torch.manual_seed(0)
    taxonomy = Taxonomy(
        {"child": 9, "dog": 9}, {"child": "human", "human": "alive", "dog": "alive"}
    )
    head, features = GroupFreeHead(5, taxonomy, channels=16), torch.randn(1, 5, 8, 12)
    targets = head.targets(children((0.7, 2.3)), GRID)
    optimizer = torch.optim.Adam(head.parameters(), 0.02)
    for _ in range(100):
        optimizer.zero_grad()
        sum(head.loss(head(features), targets).values()).backward()
        optimizer.step()
    found = head.decode(head(features), GRID, min_score=0.5)
    assert found.label.tolist() == [0]
    assert found.center_m[0] == pytest.approx([0.7, 2.3, 0.6], abs=0.2)


def test_what_the_head_cannot_take_is_refused():
    head = GroupFreeHead(4)
    with pytest.raises(InputError, match="no class pedestrian"):
        head.targets(children((0, 2), label="pedestrian"), GRID)
    with pytest.raises(InputError, match="sizes above 0"):
        head.targets(children((0, 2), size_m=(1, 0, 1)), GRID)
    turned = head(torch.zeros(1, 4, 12, 8))
    with pytest.raises(InputError, match="y before x"):
        head.decode(turned, GRID)
    with pytest.raises(InputError, match="own grid"):
        head.loss(turned, head.targets(children((0, 2)), GRID))


@given(st.integers(0, 10_000), st.sampled_from([0.013, 0.2001, 0.61]))
def test_suppression_equals_its_twin(seed, limit):
    random = np.random.default_rng(seed)  # Coarse values give equal and nested boxes.
    pose = random.integers(4, size=(15, 3)) * [0.5, 0.5, random.choice([0, 0.7])]
    size_m, label = random.integers(1, 4, (15, 2)).astype(float), random.integers(2, size=15)
    shapes, kept = shapely.polygons(box_corners(pose, size_m)), []
    for row, shape in enumerate(shapes):
        rivals = shapes[[other for other in kept if label[other] == label[row]]]
        shared = shapely.area(shapely.intersection(shape, rivals, grid_size=1e-9))
        if (shared <= limit * (shape.area + shapely.area(rivals) - shared)).all():
            kept.append(row)
    assert unsuppressed(pose, size_m, label, limit, 8).tolist() == kept[:8]
