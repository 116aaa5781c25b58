"""SAM 2, through transformers: the things at some points of a picture, and one thing from picture to picture."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import InputError, MemoryShortError, is_out_of_memory
from ..scoring.detection.choice import HubModel, first_line
from ..video.canvas import Frame
from ..vision.proxies.proxy_map import Floats
from ..vision.regions import Mask
from .plan import DEFAULT_SAM2

# The model was trained at 1024 pixels. It is shown a window around each thing, so far fewer do.
_STILL_SIDE = 448
_VIDEO_SIDE = 320
_REMEMBERED = 16  # frames: the furthest that the model looks back
_REMEDY = f"Give the folder of a whole copy of {DEFAULT_SAM2}, or set segment to colour."

Guess = tuple[Floats, float]
"""A mask's logits, which are above 0 on the thing and cover the picture at a size of their own, and its quality."""


def load_sam2(name: str) -> "Sam2":
    """Load the model in a folder or at a hub id, into host memory."""
    try:
        import transformers
    except ImportError as error:
        raise InputError(
            f"Conform finds entities with SAM 2 ({name}), which needs torch and transformers ({error}). "
            "Install anygamerenderer[score], or set segment to colour."
        ) from error
    folder = HubModel("SAM 2", DEFAULT_SAM2, "set segment to colour").folder(name)
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # it would list the weights that only a video needs
    try:
        return Sam2(
            _load(folder, "Sam2Model", _STILL_SIDE), _load(folder, "Sam2VideoModel", _VIDEO_SIDE)
        )
    except Exception as error:  # each of its files has its own reader, with its own errors
        raise InputError(
            f"SAM 2 {name}: cannot be loaded ({first_line(error)}). {_REMEDY}"
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def _load(folder: Path, kind: str, side: int) -> Any:
    import transformers

    model_class = getattr(transformers, kind)
    config = model_class.config_class.from_pretrained(folder, local_files_only=True)
    config.image_size = config.prompt_encoder_config.image_size = side
    config.memory_attention_rope_feat_sizes = [side // 16] * 2
    config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    model, info = model_class.from_pretrained(
        folder, config=config, local_files_only=True, use_safetensors=True, output_loading_info=True
    )
    if missing := sorted(info["missing_keys"]):  # these would be left random, with only a warning
        raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}")
    return model.eval().requires_grad_(False)


kept_sam2 = lru_cache(maxsize=1)(load_sam2)


@contextmanager
def lend_sam2(name: str) -> Iterator["Sam2"]:
    """The model, on the GPU if there is one. Afterwards it waits in host memory."""
    model = kept_sam2(name)
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        model.module.to(device)
        yield model
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise MemoryShortError(
            f"Memory ran out in SAM 2, on the {device}. Close other programs, or set segment to colour."
        ) from error
    finally:
        model.module.cpu()
        torch.cuda.empty_cache()


class Sam2:
    """It runs on whichever device `module` has been moved to."""

    def __init__(self, still: Any, video: Any) -> None:
        import torch

        still.vision_encoder = video.vision_encoder  # the same weights, which take any size
        self._still = still
        self._video = video
        self.module = torch.nn.ModuleList([still, video])

    def look_at(self, picture: Frame) -> Callable[[Sequence[Sequence[float]]], list[Guess]]:
        """A function that gives three nested masks for each prompt: a point as x and y, or a box as its corners."""
        features = self._still.get_image_embeddings(
            _pixels(picture, _STILL_SIDE, self._still.device)
        )
        return partial(self._guesses, features, _STILL_SIDE / np.array(picture.shape[1::-1]))

    def _guesses(
        self, features: Any, scale: np.ndarray, prompts: Sequence[Sequence[float]]
    ) -> list[Guess]:
        import torch

        tensor = partial(torch.tensor, device=self._still.device)
        guesses: list[Guess] = []
        for prompt in prompts:
            points = np.resize(prompt, (1, 1, 2, 2)) * scale
            # To the model, a point has the label 1, a box's corners have 2 and 3, and -1 is padding.
            labels = (1, -1) if len(prompt) == 2 else (2, 3)
            result = self._still(
                image_embeddings=features,
                input_points=tensor(points).float(),
                input_labels=tensor([[labels]]),
            )
            masks = result.pred_masks[0, 0].cpu().numpy()
            guesses += zip(masks, result.iou_scores[0, 0].tolist(), strict=True)
        return guesses

    def memory_of(self, picture: Frame, mask: Mask) -> "Memory":
        return Memory(self._video, picture, mask)


class Memory:
    """What the model remembers of one thing: its first mask, and the last few that were kept."""

    def __init__(self, model: Any, picture: Frame, mask: Mask) -> None:
        import torch
        from transformers import Sam2VideoInferenceSession

        self._model = model
        self._turn = 0
        device = model.device
        self._session = session = Sam2VideoInferenceSession(
            inference_device=device, inference_state_device=device, dtype=model.dtype
        )
        scaled = np.array(Image.fromarray(mask).resize((_VIDEO_SIDE, _VIDEO_SIDE)), np.float32)
        session.add_mask_inputs(session.obj_id_to_idx(0), 0, torch.from_numpy(scaled)[None, None])
        session.obj_with_new_inputs = [0]
        self.look(picture)
        self.keep()

    def look(self, picture: Frame) -> Floats:
        """The thing's logits in a picture. All are below 0 if the model does not see it."""
        self._session.cache.clear_all()  # it holds the last picture's features, by turn
        pixels = _pixels(picture, _VIDEO_SIDE, self._model.device)
        result = self._model(self._session, frame_idx=self._turn, frame=pixels)
        return np.asarray(result.pred_masks[0, 0].float().cpu())

    def keep(self) -> None:
        """Remember the last look. One that is not kept is replaced by the next."""
        session = self._session
        session.processed_frames.clear()
        session.output_dict_per_obj[0]["non_cond_frame_outputs"].pop(self._turn - _REMEMBERED, None)
        self._turn += 1


def _pixels(picture: Frame, side: int, device: Any) -> Any:
    """A picture as the model takes it: square, and normalised as ImageNet's are."""
    import torch

    square = np.asarray(Image.fromarray(picture).resize((side, side), Image.Resampling.BILINEAR))
    normal = (square / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return torch.from_numpy(normal).float().permute(2, 0, 1)[None].to(device)
