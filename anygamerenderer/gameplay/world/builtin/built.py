"""A city that repeats without end, and two closed grounds."""

import itertools
import math

from ..scene import Scene
from .builder import SceneBuilder, subject


def street(layout: SceneBuilder) -> Scene:
    block = 56  # the side of a city block with its road
    count = 4  # how many blocks there are before they repeat
    for column, row in itertools.product(range(-count // 2, count // 2), repeat=2):
        x = (column + 0.5) * block
        z = (row + 0.35) * block
        layout.block("box", (x, 0, z), (44, 0.12, 44))
        for across, along in itertools.product((-12, 0, 12), repeat=2):
            if across or along:
                height = layout.between(7, 20)
                side = layout.between(10.5, 12)
                layout.block("box", (x + across, 0, z + along), (side, height, side))
                layout.block("box", (x + across, 3.4, z + along), (side + 1.2, 0.3, side + 1.2))
                layout.block("box", (x + across, 0, z + along), (side + 0.8, 2.8, 2.6))
                layout.block("box", (x + across, height, z + along), (side + 0.6, 0.5, side + 0.6))
        for side, along in itertools.product((-1, 1), (-15, 0, 15)):
            if along:
                layout.block("cylinder", (x + side * 21.4, 0, z + along), (0.16, 5, 0.16))
                layout.block("box", (x + side * 21.9, 5, z + along), (1.4, 0.16, 0.35))
            else:
                layout.tree(
                    x + side * 21.2, z + layout.between(-4, 4), 2.8, layout.between(2.4, 3.2)
                )
        for number, color, reach, speed, size in (
            (3, "blue", 19.8, 1.3, (0.6, 1.85, 0.6)),
            (1, "yellow", 24.6, 7, (1.8, 1.5, 4.2)),
        ):
            corners = [
                (x + a * reach, z + b * reach) for a, b in ((-1, -1), (-1, 1), (1, 1), (1, -1))
            ]
            for index in range(number):
                first = (index + (1 if column < 0 else 3) + 1) % 4
                share = layout.between(0.1, 0.9)
                ring = corners[first:] + corners[:first]
                (x0, z0), (x1, z1) = ring[:2]
                stops = [(x0 + (x1 - x0) * share, z0 + (z1 - z0) * share), *ring[1:], ring[0]]
                layout.patrol(color, stops, speed * layout.between(0.85, 1.15), size)
    return layout.scene(
        setting="a city street of brick and stone buildings with shop awnings, pavements, street lamps and plane trees",
        sound="city traffic, footsteps on asphalt, distant voices",
        shape="box",
        subjects=[
            subject(
                "red",
                "a courier in a short jacket with a messenger bag",
                "walking and jumping as recorded",
            ),
            subject("blue", "a pedestrian in a long coat", "walking as recorded"),
            subject("yellow", "a city taxi with a roof sign", "driving along the recorded path"),
        ],
        repeat=block * count,
    )


def arena(layout: SceneBuilder) -> Scene:
    radius = 26
    sides = 24
    for angle in (360 * index / sides for index in range(sides)):
        sin = math.sin(math.radians(angle))
        cos = math.cos(math.radians(angle))
        for tier in range(4):
            out = radius + 1.25 + 2.5 * tier
            length = 2 * (out + 1.25) * math.tan(math.pi / sides)
            layout.block("box", (out * sin, 0, out * cos), (length, 3.5 + 1.8 * tier, 2.5), angle)
        layout.block("cylinder", ((radius + 9) * sin, 8.9, (radius + 9) * cos), (1.1, 4.5, 1.1))
        layout.block("box", ((radius + 9) * sin, 13.4, (radius + 9) * cos), (9.5, 0.9, 1.6), angle)
    for side, far in ((-1, -7), (1, -3), (-1, 5), (1, 9), (-1, 15)):
        layout.wander("blue", side * layout.between(5, 7), far, layout.between(1.2, 2))
    layout.wander("purple", 6, 18, 1, (1.6, 3.2, 1.6))
    for x, z in layout.scatter(2 * radius, 9, 1.2):
        if math.hypot(x, z) < radius - 3:
            if layout.chance(0.45):
                layout.block("cylinder", (x, 0, z), (1.1, layout.between(2, 6), 1.1))
            else:
                layout.block(
                    "box", (x, 0, z), (layout.between(1, 2.2), 1, 1), layout.between(0, 180)
                )
    return layout.scene(
        setting="an ancient stone arena with a sand floor, broken pillars, low walls, tiered stands and a colonnade",
        sound="footsteps on sand, clinking armour, wind over the stands",
        subjects=[
            subject(
                "red",
                "a champion in bronze armour with a short sword",
                "running and jumping as recorded",
            ),
            subject("blue", "a gladiator with a round shield and a spear", "circling as recorded"),
            subject("purple", "a towering ogre with a wooden club", "lumbering as recorded"),
        ],
        player={"at": (0, 0, -18)},
    )


_STRAIGHT = 120.0
_BEND = 30.0
_LAP = 2 * _STRAIGHT + math.tau * _BEND


def _on_track(distance: float, outward: float) -> tuple[float, float, float]:
    """The x, z and heading at `distance` along an oval that starts up the line x = 0 and turns right."""
    half, along = divmod(distance % _LAP, _LAP / 2)
    angle = max(0, along - _STRAIGHT) / _BEND
    x = -(_BEND + outward) * math.cos(angle)
    z = min(along, _STRAIGHT) - _STRAIGHT / 2 + (_BEND + outward) * math.sin(angle)
    way = -1 if half else 1
    return _BEND + way * x, _STRAIGHT / 2 + way * z, math.degrees(angle) + 180 * half


def race_track(layout: SceneBuilder) -> Scene:
    pieces = 96
    kart = (1.3, 0.9, 2)
    for index, outward in itertools.product(range(pieces), (-7, 7)):
        x, z, heading = _on_track(index * _LAP / pieces, outward)
        length = math.dist(
            *(_on_track((index + end) * _LAP / pieces, outward)[:2] for end in (-0.5, 0.5))
        )
        layout.block("box", (x, 0, z), (0.6, 1.1 if index % 2 else 0.9, length + 0.1), heading)
        if index % 2 and not (outward > 0 and 5 < index < 20):
            x, z, _ = _on_track(index * _LAP / pieces, outward * layout.between(1.6, 3))
            layout.tree(x, z, layout.between(2.5, 4), layout.between(3.5, 5.5))
    for x in (-8, 8):
        layout.block("box", (x, 0, 30), (0.7, 6, 0.7))
    layout.block("box", (0, 6, 30), (17, 1.4, 0.8))
    for tier in range(5):
        layout.block("box", (-11 - 1.6 * tier, 0, 58), (1.6, 1.2 + tier, 44))
    layout.block("box", (-14.5, 8, 58), (10, 0.3, 46))
    for z in (36, 58, 80):
        layout.block("cylinder", (-18.6, 0, z), (0.4, 8, 0.4))
    for index, lane in enumerate((-2.3, 2.3, -4.6, 4.6)):
        for start in (6 + 5 * index + layout.between(0, 3), 6 + 5 * index + _LAP / 2):
            stops = [_on_track(start + step * _LAP / 48, lane)[:2] for step in range(48)]
            layout.patrol(
                "blue" if index % 3 else "green", stops, 11 + 0.7 * index, kart, smooth=True
            )
    return layout.scene(
        setting="a kart circuit with smooth asphalt, striped barriers, a start gantry, a covered grandstand and trees",
        sound="buzzing kart engines, tyres squealing",
        shape="box",
        subjects=[
            subject(
                "red", "a racing kart with a helmeted driver", "racing along the recorded path"
            ),
            subject(
                "blue",
                "a sleek rival kart with a helmeted driver",
                "racing along the recorded path",
            ),
            subject(
                "green",
                "a chunky off-road buggy with a helmeted driver",
                "racing along the recorded path",
            ),
        ],
        player={"size": kart, "speed": 14},
    )
