"""GameFactory's GF-Minecraft dataset: its clips, its annotations and its detection rules."""
