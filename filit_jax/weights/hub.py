"""Finding a pretrained network's file, on disk or on the Hugging Face hub."""

import logging
from pathlib import Path

from filit_jax.errors import FilitError
from filit_jax.files import local_path

logger = logging.getLogger(__name__)

# Models and scores record their network's hash, so a later upload must not replace these.
REVISIONS = {
    "timm/inception_v3.tv_in1k": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "timm/resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}
_FILE = "model.safetensors"


def is_file_name(source: str) -> bool:
    """Whether `source` means a local file, rather than a repository on the hub."""
    return source.endswith(".safetensors") or local_path(source).is_file()


def locate(source: str, setting: str) -> Path:
    """Returns the file that `source` names, fetching it once. `setting` is where users name it."""
    if is_file_name(source):
        return local_path(source)
    import huggingface_hub

    revision = REVISIONS.get(source)
    try:
        cached = huggingface_hub.try_to_load_from_cache(source, _FILE, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        logger.info("Fetching %s from huggingface.co, once.", source)
        return Path(huggingface_hub.hf_hub_download(source, _FILE, revision=revision))
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise FilitError(
            f"{source} could not be fetched from huggingface.co ({type(error).__name__}).\n"
            f"Get its model.safetensors another way, and set {setting} to that file."
        ) from error
