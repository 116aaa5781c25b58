"""Actions, the world that obeys them, the renderer that draws it as a blockout, and GameFactory's dataset tools."""
