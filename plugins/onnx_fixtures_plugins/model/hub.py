"""Models from the Hugging Face Hub: hf://owner/repo/file, or hf://owner/repo@revision/file."""

import posixpath
import re
from pathlib import Path
from urllib.parse import unquote

import onnx_fixtures as fx

_FORM = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")


def download(ctx: fx.StageContext, source: str) -> Path:
    """The model in the Hub's cache, with its data files from the same commit beside it."""
    if not (match := _FORM.fullmatch(source)):
        raise fx.CaseError(
            f"{source} is not of the form hf://owner/repo/file or hf://owner/repo@revision/file"
        )
    path = _fetch(match["repo"], match["file"], match["revision"] and unquote(match["revision"]))
    commit = path.parents[match["file"].count("/")].name
    tensors = fx.walk_tensors(fx.read_model(path))
    for location in sorted(
        {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}
    ):
        name = posixpath.normpath(location.replace("\\", "/"))
        if not name.startswith(("/", "..")):  # Those are refused when the model is written.
            _fetch(match["repo"], posixpath.join(posixpath.dirname(match["file"]), name), commit)
    ctx.note("source", f"hf://{match['repo']}@{commit}/{match['file']}")
    return path


def _fetch(repo: str, file: str, revision: str | None) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ModuleNotFoundError as error:
        raise fx.CaseError(
            "hf:// needs huggingface_hub; install onnx-fixtures with the `hub` extra"
        ) from error
    try:
        return Path(hf_hub_download(repo, file, revision=revision))
    except Exception as error:  # The Hub's errors and its HTTP client's share no base.
        raise fx.CaseError(f"cannot download {file} from {repo}: {error}") from error
