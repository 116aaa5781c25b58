"""What the hub's refusals mean. No torch."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub.errors import GatedRepoError

from ..errors import AGRError, RenderError

_LOG_IN = "Run `hf auth login` with a token that may read gated repositories, and check the name."
_REFUSALS = {
    401: ("the hub knows no such repository, or not your token", _LOG_IN),
    403: ("the hub refuses your account, token or region", _LOG_IN),
    404: (
        "the hub has no such repository or file",
        "Check the name, and HF_ENDPOINT if you use a mirror.",
    ),
    429: (
        "the hub is limiting your requests",
        "Wait some minutes, or run `hf auth login` for a higher limit.",
    ),
}
"""The cause and the remedy, by HTTP status."""


def status_of(error: BaseException) -> int | None:
    """Return the HTTP status behind an error, if it has one."""
    return getattr(getattr(error, "response", None), "status_code", None)


@contextmanager
def explaining_hub(repository: str, advice: str) -> Iterator[None]:
    """Turn a failure within the block into a `RenderError` with its cause, its remedy and then `advice`."""
    try:
        yield
    except AGRError:
        raise
    except GatedRepoError as error:
        raise RenderError(
            f"{repository}: is gated. Accept its licence at https://huggingface.co/{repository}, then run "
            "`hf auth login`, or set HF_TOKEN to a token of that account."
        ) from error
    except Exception as error:
        # The hub's client raises its HTTP library's errors as well as its own.
        status = status_of(error)
        if status in _REFUSALS:
            cause, remedy = _REFUSALS[status]
        else:
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            remedy = "Check the name, the connection and the free disk space."
        raise RenderError(
            f"{repository}: could not be downloaded ({cause}). {remedy} {advice}".strip()
        ) from error
