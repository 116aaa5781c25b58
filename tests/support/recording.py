from anygamerenderer.progress import Progress


class RecordedProgress(Progress):
    """Keeps what it is told, for a test to read."""

    def __init__(self):
        self.updates = []
        self.previews = []
        self.notes = []
        self.warnings = []

    def update(self, phase, done, total):
        self.updates.append((phase, done, total))

    def preview(self, latent):
        self.previews.append(latent)

    def note(self, message):
        self.notes.append(message)

    def warn(self, message):
        self.warnings.append(message)

    def counts(self, phase):
        return [done for name, done, _ in self.updates if name == phase]
