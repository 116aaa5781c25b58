"""GF-Minecraft's three biomes. Each repeats without end. Their settings leave the weather and the hour unsaid."""

from ..scene import Scene
from .builder import SceneBuilder, subject

_TRAVELLER = subject(
    "red",
    "a traveller in a hooded cloak with a leather backpack",
    "walking and jumping as recorded",
)


def _herd(
    layout: SceneBuilder, color: str, size: tuple[float, float, float], period: float
) -> None:
    """Add wandering animals: a few in the first view, and more all over."""
    for side, far in ((-1, 11), (1, 17), (-1, 26), (1, 36)):
        layout.wander(
            color,
            side * layout.between(5, 7),
            far + layout.between(-1, 1),
            layout.between(0.5, 0.9),
            size,
        )
    for x, z in layout.scatter(period, 4, 4):
        layout.wander(color, x, z, layout.between(0.5, 0.9), size)


def plains(layout: SceneBuilder) -> Scene:
    period = 240
    for x, z, yaw in ((15.0, 48.0, -15), (-21, 62, 20), (70, -60, 50), (-60, -40, -35)):
        layout.block("box", (x, 0, z), (8, 4, 6), yaw)
        layout.block("box", (x, 4, z), (9, 0.5, 7), yaw)
        layout.block("box", (x + 1.5, 4.5, z), (0.9, 1.6, 0.9), yaw)
        layout.reserve(x, z, 6)
    _herd(layout, "yellow", (0.8, 1, 1.3), period)
    for z in range(4, 44, 3):
        layout.block("box", (12, 0, z), (0.16, 1.2, 0.16))
        layout.block("box", (12, 0.8, z + 1.5), (0.08, 0.14, 3))
    for x, z in layout.scatter(period, 4, 20):
        width = layout.between(26, 40)
        layout.block("sphere", (x, -width / 8, z), (width, width / 4, width))
    for x, z in layout.scatter(period, 20, 1.5):
        if layout.chance(0.4):
            layout.tree(x, z, layout.between(2.2, 3.2), layout.between(3, 5))
        else:
            layout.boulder(x, z, layout.between(0.8, 2.2))
    return layout.scene(
        setting="open grassy plains with low hills, scattered oak trees, boulders, a wooden fence and stone farmhouses",
        sound="wind in the grass, footsteps, sheep bleating, distant birdsong",
        subjects=[_TRAVELLER, subject("yellow", "a woolly white sheep", "ambling as recorded")],
        repeat=period,
    )


def forest(layout: SceneBuilder) -> Scene:
    period = 150
    _herd(layout, "orange", (0.6, 1.5, 1.5), period)
    for x, z in layout.scatter(period, 24, 0.8):
        if layout.chance(0.75):
            layout.tree(x, z, layout.between(3.6, 6), layout.between(3.5, 5.5))
        elif layout.chance(0.7) or abs(x) < 5:
            layout.boulder(x, z, layout.between(0.8, 1.6))
        else:
            layout.block(
                "box", (x, 0, z), (0.5, 0.5, layout.between(2.5, 4)), layout.between(0, 180)
            )
    return layout.scene(
        setting="a deep broadleaf forest with tall trunks, a leafy canopy, mossy rocks, fallen logs and a dirt trail",
        sound="rustling leaves, footsteps on soft earth, birdsong",
        subjects=[_TRAVELLER, subject("orange", "a slender brown deer", "stepping as recorded")],
        repeat=period,
    )


def desert(layout: SceneBuilder) -> Scene:
    period = 240
    for x in (-3.5, 3.5):
        layout.block("box", (x, 0, 44), (1.8, 6, 1.8))
    layout.block("box", (0, 6, 44), (10, 1.3, 2.2))
    for level in range(6):
        layout.block("box", (-28, 2.2 * level, 60), (26 - 4.4 * level, 2.2, 26 - 4.4 * level), 20)
    layout.reserve(-28, 60, 18)
    for far in range(20, 42, 5):
        layout.block("cylinder", (12, 0, far), (1, layout.between(1.5, 5), 1))
    _herd(layout, "yellow", (0.9, 2.1, 2.4), period)
    for x, z in layout.scatter(period, 6, 15):
        width = layout.between(18, 30)
        layout.block(
            "sphere", (x, -width / 8, z), (width, width / 4, width * 0.6), layout.between(10, 40)
        )
    for x, z in layout.scatter(period, 18, 1.2):
        if layout.chance(0.5):
            height = layout.between(2.2, 3.8)
            side = 1 if layout.chance(0.5) else -1
            layout.block("cylinder", (x, 0, z), (0.45, height, 0.45))
            layout.block("box", (x + 0.35 * side, height * 0.45, z), (0.7, 0.25, 0.25))
            layout.block(
                "cylinder", (x + 0.65 * side, height * 0.45, z), (0.32, height * 0.35, 0.32)
            )
        else:
            layout.boulder(x, z, layout.between(0.8, 2.4))
    return layout.scene(
        setting="a sandy desert with dunes, cacti, rocks, broken sandstone columns, a stone gate and a stepped pyramid",
        sound="dry wind, footsteps on sand",
        subjects=[
            _TRAVELLER,
            subject("yellow", "a tall sandy camel with a woven saddle", "plodding as recorded"),
        ],
        repeat=period,
    )
