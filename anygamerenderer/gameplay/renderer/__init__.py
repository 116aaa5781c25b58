"""The blockout renderer: from solids and a camera to pixels, and to where each solid is seen."""
