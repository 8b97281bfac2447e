"""Loading a network by name: from timm, torchvision, the Hugging Face hub or a folder."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from smallsight.adapters.feeding import first_line
from smallsight.adapters.names import HUB_PREFIXES, is_hub_name
from smallsight.errors import InputError, require_extra
from smallsight.networks.zoo import fetch
from smallsight.outputs import PathLike


def load_network(source: PathLike, pretrained: bool = True) -> Any:
    """The torch module that ``source`` names.

    Parameters
    ----------
    source
        ``timm:NAME`` or just timm's name; ``torchvision:NAME`` or ``torchvision:NAME.WEIGHTS``;
        ``hf-hub:OWNER/NAME`` or just ``OWNER/NAME``, for a timm or a transformers model; or a
        folder with the ``config.json`` of either. No code from the hub is run.
    pretrained
        False gives random weights.
    """
    name = os.fspath(source).removeprefix("timm:")
    if name.startswith("torchvision:"):
        return _from_torchvision(name.removeprefix("torchvision:"), pretrained)
    is_on_hub = name.startswith(HUB_PREFIXES) or is_hub_name(source)
    if name.startswith(HUB_PREFIXES):
        name = name.partition(":")[2]
    if Path(name, "config.json").is_file():
        config = _read_config(Path(name, "config.json"))
        is_on_hub = False
    elif is_on_hub:
        config = _read_config(_download_config(name))
    else:
        return fetch(name, pretrained)
    if "architecture" not in config:  # which is timm's key
        return _from_transformers(name, pretrained)
    return _from_timm_hub(name, pretrained) if is_on_hub else fetch(name, pretrained)


@contextmanager
def quiet_hub() -> Iterator[None]:
    """The libraries tell of each retry, and of tokens that are not needed."""
    logs = [logging.getLogger(name) for name in ("huggingface_hub", "transformers")]
    levels = [log.level for log in logs]
    try:
        for log in logs:
            log.setLevel(logging.ERROR)
        yield
    finally:
        for log, level in zip(logs, levels, strict=True):
            log.setLevel(level)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with quiet_hub():
            yield
    except InputError:
        raise
    except Exception as error:  # the libraries' errors share no other base
        raise InputError(f"cannot load {name}: {first_line(error)}") from error


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    from transformers.utils import logging as settings

    had_bars = settings.is_progress_bar_enabled()
    settings.disable_progress_bar()
    try:
        yield
    finally:
        if had_bars:
            settings.enable_progress_bar()


def _download_config(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.partition("@")
    try:
        with quiet_hub():
            return Path(hf_hub_download(repository, "config.json", revision=revision or None))
    except Exception as error:  # the hub's errors share no other base
        raise InputError(
            f"{name} is neither a folder nor a model that the Hugging Face hub gives out; "
            "check the name and the connection, or name a folder with its files"
        ) from error


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: it does not hold a JSON object") from error


def _from_timm_hub(name: str, pretrained: bool) -> Any:
    require_extra("timm", "torch", "a timm network")
    import timm

    with _loading(name):
        return timm.create_model(f"hf-hub:{name}", pretrained=pretrained).eval()


def _from_torchvision(name: str, pretrained: bool) -> Any:
    require_extra("torchvision", "torch", "a torchvision network")
    from torchvision import models

    architecture, _, weights = name.partition(".")
    if architecture not in models.list_models(models):
        raise InputError(f"torchvision has no classifier {architecture!r}; resnet18 is one")
    with _loading(f"torchvision's {name}"):
        chosen = (weights.upper() or "DEFAULT") if pretrained else None
        return models.get_model(architecture, weights=chosen).eval()


def _from_transformers(name: str, pretrained: bool) -> Any:
    try:
        from transformers import AutoConfig, AutoModel, AutoModelForImageClassification
    except ImportError as error:
        raise InputError(f"{name} needs transformers: run pip install transformers") from error

    repository, _, revision = (name, "", "") if Path(name).is_dir() else name.partition("@")
    options = {"trust_remote_code": False, "revision": revision or "main"}
    with _loading(name), _without_progress_bars():
        config = AutoConfig.from_pretrained(repository, **options)
        # Asked for a classifier, transformers would put a random head on a network without one.
        has_head = any("ImageClassification" in each for each in config.architectures or ())
        loader = AutoModelForImageClassification if has_head else AutoModel
        if not pretrained:
            return loader.from_config(config, trust_remote_code=False).eval()
        network, report = loader.from_pretrained(repository, output_loading_info=True, **options)
    if network.main_input_name != "pixel_values":
        raise InputError(f"{name} is not a model of images alone")
    if has_head and report["missing_keys"]:
        raise InputError(f"{name} lacks some weights, such as {min(report['missing_keys'])}")
    return network.eval()
