"""The proxy colours of each row, as the attention plan takes them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..geometry import Geometry
from .proxy_cells import Cells as Cells
from .proxy_cells import latent_cells
from .proxy_cells import proxy_cells as proxy_cells


def proxy_rows(cells: Sequence[Cells], geometry: Geometry) -> Tensor:
    return torch.from_numpy(latent_cells(cells, geometry))
