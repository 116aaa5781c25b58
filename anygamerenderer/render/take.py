"""Following a plan: each window is sampled and saved in turn, unless it is saved already."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..attention.record import PassRecord
from ..errors import InputError, RenderError
from ..progress import SAMPLING, PhaseLabel, Progress
from .conditioning import Conditioning
from .encoding import CheckedBlockout, encode_windows
from .engine import GROUP, Engine
from .plan import Join, Plan, PlannedWindow, WindowKey, plan_take
from .recipe import Latents
from .redo import explain_redo
from .report import Report
from .resume import FAST_REVISION, ResumeFolder, SavedWindow
from .sampling import TimeEstimator, continuing, sample_window
from .windows import Window


def settle_plan(plan: Plan, engine: Engine, clip: CheckedBlockout, folder: ResumeFolder) -> Plan:
    """The plan to follow on this machine. A take that was begun keeps its window length, whatever fits today."""
    earlier = folder.any_window()
    if earlier:
        plan = plan_take(plan.request, clip.content(), earlier.window)
    elif plan.fallback and not engine.fits(plan.windows[0].window.geometry):
        plan = plan.fallback
    plan.check_redo()
    return plan


class TakeSampler:
    """Samples the windows of one plan, and then serves their latents from disk."""

    def __init__(
        self,
        engine: Engine,
        plan: Plan,
        clip: CheckedBlockout,
        folder_of: Callable[[WindowKey], ResumeFolder],
        progress: Progress,
        is_resumable: bool = True,
        earlier_folder: ResumeFolder | None = None,
    ) -> None:
        """`earlier_folder` is where an earlier release began this take. It is only read."""
        self._earlier_folder = earlier_folder
        self._is_resumable = is_resumable
        self._engine = engine
        self._plan = plan
        self._clip = clip
        self._folder_of = folder_of
        self._progress = progress
        self._speed = plan.request.settings.profile
        self._estimator = TimeEstimator(self._speed.steps)
        self._saved_at: dict[Window, tuple[ResumeFolder, str]] = {}
        self._records: dict[int, PassRecord] = {}
        self._earlier_fast: list[int] = []
        earlier = (earlier_folder or folder_of(plan.windows[0].key)).any_window()
        self._kernel = earlier.kernel if earlier else None
        self.windows = [planned.window for planned in plan.windows]

    def sample_all(self) -> Report:
        self._progress.note(self._plan.summary())
        previous: SavedWindow | None = None
        encoded: dict[Window, Conditioning] = {}
        resumed = 0
        for index, planned in enumerate(self._plan.windows):
            window = planned.window
            if planned.join is Join.NONE:
                previous = None
            saved = self._find_saved(planned, previous)
            if saved:
                resumed += 1
                if self._speed.tuning and saved.fast_revision < FAST_REVISION:
                    self._earlier_fast.append(window.number)
            else:
                if resumed == index:
                    explain_redo(self._plan, resumed, self._is_resumable, self._progress)
                if resumed == index > 0:
                    self._progress.note(
                        f"Resuming at window {window.number}: the ones before it were saved."
                    )
                if window not in encoded:
                    folder = self._folder_of(planned.key)
                    encoded = self._encode_group(self._plan.windows[index:], folder)
                latents = self._sample(planned, encoded.pop(window), previous)
                saved = self._save(window, latents)
            previous = saved
        if resumed == len(self.windows):
            explain_redo(self._plan, resumed, self._is_resumable, self._progress)
            self._progress.note("This take was already sampled and saved, so it is only decoded.")
        return self._report(resumed)

    def _find_saved(
        self, planned: PlannedWindow, previous: SavedWindow | None
    ) -> SavedWindow | None:
        """Load a window if it is saved, and note where it is or is to be."""
        number = planned.window.number
        checksum = previous.checksum if previous else None
        folder = self._folder_of(planned.key)
        key = planned.key.saved_as(folder.path.name, checksum)
        self._saved_at[planned.window] = folder, key
        saved = folder.load(number, key)
        if saved or self._earlier_folder is None:
            return saved
        key = planned.key.saved_as(self._earlier_folder.path.name, checksum)
        saved = self._earlier_folder.load(number, key)
        # A newer window there belongs to the request that has that key now.
        if saved is None or saved.fast_revision >= FAST_REVISION:
            return None
        self._saved_at[planned.window] = self._earlier_folder, key
        return saved

    def latents_of(self, window: Window) -> Latents:
        folder, key = self._saved_at[window]
        saved = folder.load(window.number, key)
        if saved is None:
            raise RenderError(
                f"Window {window.number} was lost from {folder.path}. Run the same request again."
            )
        return saved.latents

    def _encode_group(
        self, remaining: Sequence[PlannedWindow], folder: ResumeFolder
    ) -> dict[Window, Conditioning]:
        """Check that the remaining windows can be sampled and saved, and encode the next few."""
        folder.check_room(sum(planned.window.geometry.latent_bytes for planned in remaining))
        self._keep_kernel()
        self._engine.prepare(remaining[0].window.geometry)
        captions = {planned.window: planned.caption for planned in remaining[:GROUP]}
        return encode_windows(self._engine, self._clip, captions, len(self.windows), self._progress)

    def _sample(
        self, planned: PlannedWindow, conditioning: Conditioning, previous: SavedWindow | None
    ) -> Latents:
        window = planned.window
        held = None
        if previous:
            held, guide = continuing(previous.latents, window.geometry)
            if planned.join is Join.GUIDED:
                conditioning = replace(conditioning, guide=guide)
        later = [other.geometry for other in self.windows[window.number :]]

        def show_time_left(step: int) -> None:
            self._progress.time_left(self._estimator.after_step(step, window.geometry, later))

        latents = sample_window(
            self._engine,
            conditioning,
            window.geometry,
            self._speed,
            planned.seed,
            self._progress,
            held=held,
            phase_name=PhaseLabel(SAMPLING, window.number, len(self.windows)),
            on_step=show_time_left,
            record=self._records.setdefault(window.number, PassRecord()),
        )
        self._progress.time_left(None)
        return latents

    def _save(self, window: Window, latents: Latents) -> SavedWindow:
        folder, key = self._saved_at[window]
        self._kernel = self._kernel or self._engine.kernel
        saved = SavedWindow(latents, key, self._plan.length, self._kernel)
        folder.save(window.number, saved)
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

    def _report(self, resumed: int) -> Report:
        request = self._plan.request
        assert self._kernel
        return Report(
            engine=self._engine.name,
            kernel=self._kernel,
            frames=request.blockout.frame_count,
            width=request.blockout.size.width,
            height=request.blockout.size.height,
            caption=request.caption,
            settings=request.settings,
            window=self._plan.length,
            windows=len(self.windows),
            resumed=resumed,
            passes=self._records,
            lora=getattr(self._engine, "loras", []),
            earlier_fast=self._earlier_fast,
        )
