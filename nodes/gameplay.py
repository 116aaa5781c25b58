"""The nodes that play keys and mouse into a blockout, and draw the keys over a clip."""

from typing import Any, get_args

import comfy.model_management
from comfy_api.latest import InputImpl, io, ui

from ..anygamerenderer.gameplay.actions.action_list import action_list_text
from ..anygamerenderer.gameplay.actions.overlay import write_overlay
from ..anygamerenderer.gameplay.actions.sequence import Actions
from ..anygamerenderer.gameplay.film import Film, spec_text
from ..anygamerenderer.gameplay.play import AUTO, choose_scene, play, span
from ..anygamerenderer.gameplay.world.builtin import NAMES
from ..anygamerenderer.gameplay.world.views import Person
from ..anygamerenderer.video.blockout import plan_blockout
from ..anygamerenderer.video.canvas import TRAINED, parse_size
from ..anygamerenderer.video.file import VideoFile
from .action_inputs import check_if_short, read_actions, read_scene, stamps
from .inputs import CATEGORY
from .progress import NodeProgress
from .validation import first_fault
from .videos import BlockoutVideo, open_video, temp_video

_DAY = 86_400.0
_FORMS = "GameFactory's action list, GF-Minecraft metadata, or the name of such a file in the input folder"


def _rate(tooltip: str) -> io.Input:
    return io.Float.Input(
        "fps", default=0.0, min=0.0, max=1000.0, step=0.001, optional=True, tooltip=tooltip
    )


def _seconds(name: str, tooltip: str) -> io.Input:
    return io.Float.Input(
        name, default=0.0, min=0.0, max=_DAY, step=0.01, optional=True, tooltip=tooltip
    )


class AGRActionsToBlockout(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AGRActionsToBlockout",
            display_name="Actions to Blockout (AGR)",
            category=CATEGORY,
            description="Plays keys and mouse in a scene, and gives the blockout and its spec. No game engine needed.",
            inputs=[
                io.String.Input(
                    "actions",
                    multiline=True,
                    default="forward 2s\nturn right 90 1s\njump\nsprint 1s",
                    tooltip=f"A script, such as: forward 2s; turn right 90 1s; jump. Or {_FORMS}.",
                ),
                io.Combo.Input(
                    "scene",
                    options=[AUTO, *NAMES],
                    default=AUTO,
                    tooltip="A built-in scene. auto follows the metadata's biome, and is otherwise plains.",
                ),
                io.Combo.Input(
                    "view",
                    options=list(get_args(Person)),
                    default="first",
                    tooltip="First or third person.",
                ),
                io.Int.Input(
                    "layout",
                    default=0,
                    min=0,
                    max=2**31 - 1,
                    tooltip="The seed that lays out a built-in scene.",
                ),
                io.String.Input(
                    "size", default=str(TRAINED), tooltip="Width x height, in multiples of 32."
                ),
                io.Boolean.Input(
                    "replay",
                    default=False,
                    optional=True,
                    tooltip="Follow the metadata's recorded path instead of its keys. The scene makes way for it.",
                ),
                _rate(
                    "The rate of a list or of metadata. 0 is GameFactory's 16, unless the metadata gives its own."
                ),
                io.Int.Input(
                    "clip",
                    default=0,
                    min=0,
                    max=100_000,
                    optional=True,
                    tooltip="In a dataset: which of the file's rows in annotation.csv, from 1. 0 is the whole file.",
                ),
                _seconds("start", "Seconds of the actions to skip."),
                _seconds("duration", "Seconds of the actions to take; 0 runs to the end."),
                io.String.Input(
                    "custom_scene",
                    multiline=True,
                    default="",
                    optional=True,
                    placeholder="Your own scene (optional): its JSON, or its file name",
                    tooltip="Replaces the built-in scene. With no actions, it is drawn through its own camera.",
                ),
            ],
            outputs=[
                io.Video.Output(display_name="blockout", tooltip="For the Sampler, at 24 fps."),
                io.String.Output(
                    display_name="spec",
                    tooltip="For Caption: the setting, and the subjects in view.",
                ),
                io.String.Output(
                    display_name="actions",
                    tooltip="For Action Overlay: an entry a frame, with the collisions.",
                ),
            ],
            hidden=[io.Hidden.unique_id],
            is_output_node=True,  # so that it can be run alone, to look at the blockout before a render
        )

    @classmethod
    async def validate_inputs(
        cls, actions: str | None, size: str | None, custom_scene: str | None = ""
    ) -> bool | str:
        """A linked input is None until it has run."""
        # A scene of the user's own needs no actions, and a linked input may yet bring one.
        if (custom_scene is None or custom_scene.strip()) and not (actions or "").strip():
            actions = None
        return await first_fault(
            size=lambda: parse_size(size or ""),
            custom_scene=lambda: check_if_short(custom_scene, read_scene),
            actions=lambda: check_if_short(actions, read_actions),
        )

    @classmethod
    def fingerprint_inputs(
        cls, actions: str | None = None, custom_scene: str | None = None, **_: Any
    ) -> Any:
        return stamps(actions, custom_scene)

    @classmethod
    def execute(
        cls,
        actions: str,
        scene: str,
        view: Person,
        layout: int,
        size: str,
        replay: bool = False,
        fps: float = 0,
        clip: int = 0,
        start: float = 0,
        duration: float = 0,
        custom_scene: str = "",
    ) -> io.NodeOutput:
        canvas = parse_size(size) or TRAINED
        path = temp_video("blockout")
        with NodeProgress(cls.hidden.unique_id) as progress:
            own_scene = read_scene(custom_scene, progress.warn)
            if own_scene and not actions.strip():
                film = Film.of(own_scene, canvas, name="custom_scene")
                keys = Actions.idle(len(film))
            else:
                keys = span(read_actions(actions, fps, clip, progress.warn), start, duration)
                chosen_scene = own_scene or choose_scene(scene, layout, keys.conditions)
                played = play(keys, chosen_scene, view, replay, progress)
                film = Film(played.stage, played.views, canvas)
                keys = played.actions
            film.use_device(comfy.model_management.get_torch_device(), progress)
            spec = film.save(path, progress)
            blockout = plan_blockout(VideoFile(path, "blockout"), size=canvas)
            progress.note(str(blockout))
            for warning in blockout.warnings:
                progress.warn(warning)
        video = BlockoutVideo(blockout, path=path)
        saved = ui.SavedResult(path.name, path.parent.name, io.FolderType.temp)
        preview = ui.PreviewVideo([saved]).as_dict()
        return io.NodeOutput(
            video, spec_text(spec), action_list_text(keys), ui={**progress.ui, **preview}
        )


class AGRActionOverlay(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AGRActionOverlay",
            display_name="Action Overlay (AGR)",
            category=CATEGORY,
            description="Draws the keys, the pointer and collisions on any video, keeping its rate and its sound.",
            inputs=[
                io.Video.Input("video", tooltip="A render, a blockout or any other video."),
                io.String.Input(
                    "actions",
                    multiline=True,
                    tooltip=f"From Actions to Blockout. Or a script, {_FORMS}.",
                ),
                _rate(
                    "The rate of a list or of metadata, to match them by time. With 0, entry n is frame n."
                ),
            ],
            outputs=[
                io.Video.Output(
                    display_name="video", tooltip="The same video, with the keys on it."
                )
            ],
            hidden=[io.Hidden.unique_id],
            has_intermediate_output=True,
        )

    @classmethod
    async def validate_inputs(cls, actions: str | None) -> bool | str:
        return await first_fault(actions=lambda: check_if_short(actions, read_actions))

    @classmethod
    def fingerprint_inputs(cls, actions: str | None = None, **_: Any) -> Any:
        return stamps(actions)

    @classmethod
    def execute(cls, video: Any, actions: str, fps: float = 0) -> io.NodeOutput:
        source, start, duration = open_video(video)
        path = temp_video("overlay")
        with NodeProgress(cls.hidden.unique_id) as progress:
            keys = read_actions(actions, fps, warn=progress.warn)
            write_overlay(source, keys, path, progress, start, duration)
            progress.note(f"{source.size} at {float(source.rate):.5g} fps")
        return io.NodeOutput(InputImpl.VideoFromFile(str(path)), ui=progress.ui)
