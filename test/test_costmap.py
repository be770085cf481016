import numpy as np
import pytest

from panogs_ros.config.node import NodeSettings
from panogs_ros.core.geometry import rigid
from panogs_ros.export.costmap import LETHAL, UNKNOWN, rasterise
from panogs_ros.language.vocabulary import load_vocabulary
from panogs_ros.nodes.goals import goal_beside

OUTDOOR = load_vocabulary("outdoor")
IDS = {entry.name: entry.id for entry in OUTDOOR.classes} | {"unlabelled": 0}
GRASS_COST = next(entry.cost for entry in OUTDOOR.classes if entry.name == "grass")


def block(name, x, y, z=(0, 0)):
    axes = [np.arange(low, high + 0.01, 0.1) + 0.01 for low, high in (x, y, z)]
    points = np.stack(np.meshgrid(*axes), -1).reshape(-1, 3)
    return points, np.full(len(points), IDS[name])


def park(*more, slope=0.0, vocabulary=OUTDOOR):
    """A road along x, with grass where y is over 2."""
    parts = [block("road", (-10, 10), (-3, 1.9)), block("grass", (-10, 10), (2, 6)), *more]
    points, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    points[:, 2] += slope * points[:, 0] - 1.7
    return rasterise(points, labels, vocabulary, 0.15, NodeSettings())


def cost_at(costmap, x, y):
    column, row = ((np.array([x, y]) - costmap.origin[:2]) / costmap.resolution).astype(int)
    return costmap.costs[row, column]


@pytest.mark.parametrize("slope", [0, 0.15])
def test_each_class_has_its_cost(slope):
    costmap = park(block("car", (3, 7), (-2, -0.2), (0.3, 1.5)), slope=slope)
    assert [cost_at(costmap, *place) for place in [(0, 0), (0, 4), (5, -1), (0, 8)]] == [0, GRASS_COST, LETHAL, UNKNOWN]
    assert (costmap.costs == LETHAL).sum() * 0.2**2 == pytest.approx(4.2 * 2, rel=0.15)


def test_a_cost_from_a_vocabulary_file_is_used(tmp_path):
    (tmp_path / "lawn.yaml").write_text(
        "- {id: 1, name: road, ground: true, cost: 7}\n- {id: 3, name: grass, cost: 100}"
    )
    costmap = park(vocabulary=load_vocabulary(tmp_path / "lawn.yaml"))
    assert (cost_at(costmap, 0, 0), cost_at(costmap, 0, 4)) == (7, LETHAL)


def test_the_robot_passes_under_a_crown_but_not_through_its_trunk():
    costmap = park(block("tree", (-2, 2), (-2, 1), (2.5, 3)), block("tree", (1, 1.2), (0, 0.2), (0, 2.5)))
    assert (cost_at(costmap, -1, -1), cost_at(costmap, 1.1, 0.1)) == (0, LETHAL)


@pytest.mark.parametrize("name", ["road", "unlabelled"])
def test_an_obstacle_is_lethal_whatever_it_is_taken_for(name):
    assert cost_at(park(block(name, (0, 0.4), (0, 0.4), (0, 0.8))), 0.2, 0.2) == LETHAL


def test_a_reflection_below_the_road_blocks_nothing():
    assert not (park(block("road", (0, 0.2), (0, 0.2), (-1, -1))).costs == LETHAL).any()


BENCH = block("bench", (3, 4.6), (1.4, 1.9), (0, 0.8))
BENCH_BOX = rigid(translation=np.array([3.8, 1.65, -1.3])), np.array([1.6, 0.5, 0.8])


def test_the_goal_faces_the_bench_from_the_road_even_if_the_grass_is_nearer():
    costmap = park(BENCH)
    goal = goal_beside(costmap, *BENCH_BOX, robot=np.array([3.8, 5.0]), radius=0.4)
    to_bench = BENCH_BOX[0][:2, 3] - goal[:2, 3]
    assert cost_at(costmap, *goal[:2, 3]) == 0
    assert 0.65 < np.linalg.norm(to_bench) < 1.6
    assert goal[:2, 0] @ to_bench == pytest.approx(np.linalg.norm(to_bench))
    assert np.linalg.norm(BENCH[0][:, :2] - goal[:2, 3], axis=1).min() > 0.4


def test_there_is_no_goal_behind_a_fence():
    sides = [((0, 8), (-2, -2)), ((0, 8), (5, 5)), ((0, 0), (-2, 5)), ((8, 8), (-2, 5))]
    costmap = park(BENCH, *(block("fence", x, y, (0, 1.2)) for x, y in sides))
    assert goal_beside(costmap, *BENCH_BOX, robot=np.array([-5.0, 0.0]), radius=0.4) is None
    assert goal_beside(costmap, *BENCH_BOX, robot=np.array([2.0, 0.0]), radius=0.4) is not None
