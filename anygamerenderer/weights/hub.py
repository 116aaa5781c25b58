"""What the hub's refusals mean. No torch."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub.errors import GatedRepoError

from ..errors import AGRError, RenderError


def status_of(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


@contextmanager
def explaining_hub(repository: str, advice: str) -> Iterator[None]:
    try:
        yield
    except AGRError:
        raise
    except GatedRepoError as error:
        raise RenderError(
            f"{repository}: is gated. Accept its licence at https://huggingface.co/{repository}, then run "
            "`hf auth login`, or set HF_TOKEN to a token of that account."
        ) from error
    except (
        Exception
    ) as error:  # the hub's client raises its HTTP library's errors as well as its own
        login = (
            "Run `hf auth login` with a token that may read gated repositories, and check the name."
        )
        cause, remedy = {
            401: ("the hub knows no such repository, or not your token", login),
            403: ("the hub refuses your account, token or region", login),
            404: (
                "the hub has no such repository or file",
                "Check the name, and HF_ENDPOINT if you use a mirror.",
            ),
            429: (
                "the hub is limiting your requests",
                "Wait some minutes, or run `hf auth login` for a higher limit.",
            ),
        }.get(status_of(error) or 0) or (
            (str(error).strip() or type(error).__name__).splitlines()[0],
            "Check the name, the connection and the free disk space.",
        )
        raise RenderError(
            f"{repository}: could not be downloaded ({cause}). {remedy} {advice}".strip()
        ) from error
