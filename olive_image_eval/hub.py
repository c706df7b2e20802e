"""The Hugging Face Hub: which arguments name a repository on it, and what its answers mean.

The Hub's client is imported only when a request is made, because most runs make none.
"""

import difflib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from olive_image_eval.errors import EvalError

if TYPE_CHECKING:
    from huggingface_hub.errors import HfHubHTTPError

Kind = Literal["model", "dataset"]

_ID = re.compile(r"(?P<repo>(?:(?P<owner>\w[\w.-]*)/)?(?P<name>\w[\w.-]*))(?:@(?P<revision>[\w./-]+))?", re.ASCII)
_PREFIXES = {"model": ("hf://models/", "hf://", "hf-hub:", "hf_hub:"), "dataset": ("hf://datasets/",)}
"""What may stand before an id to say that the Hub is meant. timm writes `hf-hub:` and `hf_hub:`."""
_TRY_LATER = (408, 429)
_LOG_IN = "run `hf auth login` or set HF_TOKEN"


class HubUnreachableError(EvalError):
    """The Hub gave no answer: it is down or busy, or the machine is offline. Only then may an older download serve."""


class NotOnHubError(EvalError):
    """The Hub answered 404 without blaming the repository or the revision, so it may be only one file that is absent.

    The Hub itself says what is missing in a header, but a mirror may leave that out.
    """


@dataclass(frozen=True)
class HubId:
    """A model or a dataset on the Hub, with the branch, tag or commit that was asked for."""

    kind: Kind
    repo: str
    revision: str | None = None


def as_hub_id(text: str, kind: Kind, *, looks_like_a_file: bool = False) -> HubId | None:
    """Return the repository that an argument names, or None if the argument is a path, which may be missing.

    Every argument that can be either is decided here. A mistyped or unmounted path must not be sent to the Hub: its
    name may be private, and a stranger's repository of that name would be judged. So without a prefix such as `hf://`,
    only `owner/name` is an id, and only if nothing in the working directory suggests a path.
    """
    if prefix := next(filter(text.startswith, _PREFIXES[kind]), None):
        parts = _ID.fullmatch(text.removeprefix(prefix).rstrip("/"))
        if not parts:
            raise EvalError(f"{text} is not the id of a {kind} on the Hub. Write it as {_marked('OWNER/NAME', kind)}.")
    else:
        parts = _ID.fullmatch(text)
        if not parts or not parts["owner"] or looks_like_a_file or _resembles_a_path(parts["owner"], parts["name"]):
            return None
    return HubId(kind, parts["repo"], parts["revision"])


def how_to_name_the_hub(text: str, kind: Kind) -> str:
    """Return the sentence that ends the error about a missing path, if that path has the shape of a Hub id."""
    return f" For the Hub {kind}, write {_marked(text, kind)}." if _ID.fullmatch(text) else ""


def _marked(text: str, kind: Kind) -> str:
    return f"hf://datasets/{text}" if kind == "dataset" else f"hf://{text}"


def _resembles_a_path(owner: str, name: str) -> bool:
    """Tell whether `owner` exists here, if only as a broken link, or is a misspelling of a folder that holds `name`."""
    holders = [path.parent.name.lower() for path in Path().glob(f"*/{name}")]
    return os.path.lexists(owner) or bool(difflib.get_close_matches(owner.lower(), holders, cutoff=0.8))


@contextmanager
def asking(hub_id: HubId) -> Iterator[None]:
    """Turn any failure of the enclosed requests into an `EvalError`: the Hub's answer, or `HubUnreachableError`."""
    try:
        yield
    except EvalError:
        raise
    except Exception as error:  # The kinds of a failed connection belong to whichever HTTP library the client uses.
        reason = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        raise answer_behind(error, hub_id) or HubUnreachableError(
            f"{hub_id.repo} is no file or folder here, and the Hub cannot be reached ({reason.rstrip('.')}). "
            "Check the path, or the connection."
        ) from None


def require_access(hub_id: HubId, file: str = "config.json") -> None:
    """Raise an `EvalError` if the Hub refuses a file of the repository, or does not have it.

    Call this before a library loads from the Hub. The Hub's client treats a refusal like a lost connection, and
    silently takes what it downloaded last. If the Hub cannot be reached, that is what we want, so this returns.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    with suppress(HubUnreachableError), asking(hub_id):
        get_hf_file_metadata(hf_hub_url(hub_id.repo, file, repo_type=hub_id.kind, revision=hub_id.revision))


def answer_behind(error: BaseException, hub_id: HubId) -> EvalError | None:
    """Return the Hub's refusal or "not found" that caused a library's error, or None if there was no such answer."""
    from huggingface_hub import errors

    kind, repo = hub_id.kind, hub_id.repo
    answer = _http_error(error)
    unknown = (
        f"{repo} is no file or folder here, and no {kind} on the Hub. "
        f"Check the spelling; for a private {kind}, {_LOG_IN}."
    )
    if isinstance(error, errors.HFValidationError):
        return EvalError(unknown)
    if answer is None or (status := answer.response.status_code) >= 500 or status in _TRY_LATER:
        return None
    if isinstance(answer, errors.GatedRepoError):
        return EvalError(f"The Hub {kind} {repo} is gated. Accept its terms on its Hub page, then {_LOG_IN}.")
    if isinstance(answer, errors.RevisionNotFoundError):
        return EvalError(f"The Hub {kind} {repo} has no branch, tag or commit {hub_id.revision!r}.")
    if isinstance(answer, errors.RepositoryNotFoundError) and status == 404:
        return EvalError(unknown)
    offline = "To use an earlier download without asking the Hub, set HF_HUB_OFFLINE=1."
    if status == 404:
        return NotOnHubError(
            f"{repo} is no file or folder here, and the Hub has no {answer.response.url} (404). "
            f"Check the spelling and the revision, and that your mirror, if you use one, has this {kind}. {offline}"
        )
    # Without a token, the Hub also answers 401 for a repository that does not exist.
    cause = f"{status} {answer.server_message or answer.response.reason_phrase}".strip().rstrip(".")
    return EvalError(
        f"{repo} is no file or folder here, and the Hub refused the {kind} of that name ({cause}). "
        f"Check the spelling, and {_LOG_IN} to a token that may read it. {offline}"
    )


def _http_error(error: BaseException | None) -> "HfHubHTTPError | None":
    from huggingface_hub.errors import HfHubHTTPError

    while error is not None and not isinstance(error, HfHubHTTPError):
        error = error.__cause__
    return error
