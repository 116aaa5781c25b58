"""Sampling one take: its windows in order, each saved, and none that is saved already."""

from dataclasses import replace

from ..attention.record import PassRecord
from ..errors import InputError, RenderError
from ..geometry import FPS, MAX_FRAMES, Geometry
from ..progress import PhaseLabel, Progress
from .encoding import CheckedBlockout, encode_group
from .engine import GROUP, Conditioning, Engine
from .recipe import Latents
from .report import Report
from .resume import ResumeFolder, SavedWindow, digest
from .sampling import TimeEstimator, sample
from .settings import Settings
from .windows import DEFAULT_WINDOW, Window, plan_windows


class Take:
    def __init__(
        self,
        engine: Engine,
        clip: CheckedBlockout,
        caption: str,
        settings: Settings,
        folder: ResumeFolder,
        progress: Progress,
    ) -> None:
        self._engine = engine
        self._clip = clip
        self._caption = caption
        self._settings = settings
        self._folder = folder
        self._progress = progress
        self._pace = TimeEstimator(settings.steps_run)
        self._keys: dict[Window, str] = {}
        self._records: dict[int, PassRecord] = {}
        earlier = folder.any_window()
        self._kernel = earlier.kernel if earlier else None
        self._length = earlier.window if earlier else self._choose_length()
        self.windows = plan_windows(clip.blockout.frame_count, *clip.blockout.size, self._length)
        if beyond := [number for number, _ in settings.redo if number > len(self.windows)]:
            raise InputError(
                f"redo names window {beyond[0]}, and this clip has {len(self.windows)}."
            )

    def _choose_length(self) -> int:
        blockout = self._clip.blockout
        if self._settings.window:
            return self._settings.window
        whole = Geometry.covering(blockout.frame_count, *blockout.size)
        one_pass = DEFAULT_WINDOW < whole.frames <= MAX_FRAMES and self._engine.fits(whole)
        return whole.frames if one_pass else DEFAULT_WINDOW

    def sample_all(self) -> Report:
        windows = self.windows
        blockout = self._clip.blockout
        self._progress.note(_describe(windows))
        previous: SavedWindow | None = None
        encoded: dict[Window, Conditioning] = {}
        resumed = 0
        for index, window in enumerate(windows):
            seed = window.seed(self._settings.take_at(window.number))
            key = self._keys[window] = digest(
                self._folder.path.name, self._length, seed, previous and previous.checksum
            )
            saved = self._folder.load(window.number, key)
            resumed += saved is not None
            if saved is None:
                if window not in encoded:
                    if resumed == index > 0:
                        self._progress.note(
                            f"Resuming at window {window.number}: the ones before it were saved."
                        )
                    encoded = self._encode(windows[index:])
                saved = self._sample(window, encoded.pop(window), seed, key, previous)
            previous = saved
        if resumed == len(windows):
            self._progress.note("This take was already sampled and saved, so it is only decoded.")
        assert self._kernel
        return Report(
            self._engine.name,
            self._kernel,
            blockout.frame_count,
            *blockout.size,
            self._caption,
            self._settings,
            self._length,
            len(windows),
            resumed,
            self._records,
        )

    def _encode(self, remaining: list[Window]) -> dict[Window, Conditioning]:
        self._folder.check_room(sum(window.geometry.latent_bytes for window in remaining))
        self._keep_kernel()
        self._engine.prepare(remaining[0].geometry)
        group = remaining[:GROUP]
        encoded = encode_group(
            self._engine, self._clip, group, len(self.windows), self._caption, self._progress
        )
        return dict(zip(group, encoded, strict=True))

    def _sample(
        self,
        window: Window,
        conditioning: Conditioning,
        seed: int,
        key: str,
        previous: SavedWindow | None,
    ) -> SavedWindow:
        later = [other.geometry for other in self.windows[window.number :]]
        latents = sample(
            self._engine,
            conditioning,
            window.geometry,
            replace(self._settings, seed=seed),
            self._progress,
            previous.latents if previous else None,
            PhaseLabel("Sampling", window.number, len(self.windows)),
            lambda step: self._progress.time_left(
                self._pace.after_step(step, window.geometry, later)
            ),
            self._records.setdefault(window.number, PassRecord()),
        )
        self._progress.time_left(None)
        self._kernel = self._kernel or self._engine.kernel
        self._folder.save(
            window.number, saved := SavedWindow(latents, key, self._length, self._kernel)
        )
        self._keep_kernel()
        return saved

    def _keep_kernel(self) -> None:
        """Kernels round differently, so one take stays on one, however the timings fall another day."""
        if self._kernel:
            try:
                self._engine.keep_kernel(self._kernel)
            except InputError as error:
                raise RenderError(
                    f"This take's saved windows were made with the kernel {self._kernel}, which no longer works here. "
                    f"Turn resume off to start again. ({error})"
                ) from error

    def latents_of(self, window: Window) -> Latents:
        saved = self._folder.load(window.number, self._keys[window])
        if saved is None:
            raise RenderError(
                f"Window {window.number} was lost from {self._folder.path}. Run the same request again."
            )
        return saved.latents


def _describe(windows: list[Window]) -> str:
    if len(windows) == 1:
        return f"One pass of {windows[0].geometry.frames} frames."
    return (
        f"{len(windows)} windows of {windows[0].geometry.frames} frames, "
        f"a new one every {windows[1].first / FPS:.2f} s."
    )
