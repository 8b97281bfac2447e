"""Going on past the images that cannot be used, and keeping count of them."""

import logging

from smallsight.data.images import OnError
from smallsight.errors import ImageError

log = logging.getLogger(__name__)


class SkipLog:
    """Notes each unusable image, and hands it to ``on_error``, or else logs a warning."""

    def __init__(self, on_error: OnError | None) -> None:
        self.on_error, self.messages = on_error, list[str]()

    def __call__(self, error: ImageError) -> None:
        self.messages.append(str(error))
        if self.on_error is None:
            log.warning("skipped %s", error)
        else:
            self.on_error(error)
