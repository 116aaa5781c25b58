"""The bundled example. `python -m anygamerenderer.examples.market_street` draws its blockout again."""

from pathlib import Path

BLOCKOUT = Path(__file__).with_name("agr_market_street.mp4")
SPEC = Path(__file__).with_name("agr_market_street.json")
