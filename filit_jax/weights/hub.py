"""Finding a pretrained network's file, on disk or on the Hugging Face hub."""

import logging
from pathlib import Path

from filit_jax.errors import FilitError
from filit_jax.files import local_path

logger = logging.getLogger(__name__)


def is_file_name(source: str) -> bool:
    """Whether `source` means a local file, rather than a repository on the hub."""
    return source.endswith(".safetensors") or local_path(source).is_file()


def locate(source: str, setting: str) -> Path:
    """Returns the file that `source` names, fetching it once. `setting` is where users name it."""
    if is_file_name(source):
        return local_path(source)
    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(source, "model.safetensors")
        if isinstance(cached, str):
            return Path(cached)
        logger.info("Fetching %s from huggingface.co, once.", source)
        return Path(huggingface_hub.hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise FilitError(
            f"{source} could not be fetched from huggingface.co ({type(error).__name__}).\n"
            f"Get its model.safetensors another way, and set {setting} to that file."
        ) from error
