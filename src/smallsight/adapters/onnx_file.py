"""Running an image classifier from an ONNX file, without torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from smallsight.adapters.onnx_session import OnnxSession
from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import InputError
from smallsight.pixels import Array


class OnnxFile:
    """The input's layout and size come from the graph; names, mean and std from its metadata."""

    def __init__(self, session: OnnxSession, given: dict[str, Any]) -> None:
        self.session, notes, names = session, session.metadata, session.classes
        if len(session.input.shape) != 4:
            raise InputError(f"{session.path} must take a batch of images, with four axes")
        shape = [
            side if isinstance(side, int) and side > 0 else None for side in session.input.shape
        ]
        self.batch, self.channels_first = shape[0], shape[1] in (1, 3) or shape[-1] not in (1, 3)
        self.classes = (
            [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
        )
        channels, *size = shape[1:] if self.channels_first else [shape[3], *shape[1:3]]
        way = Preprocessing(channels=channels)
        way = way.overruled(size if all(size) else None, notes.get("mean"), notes.get("std"))
        self.preprocessing = way.overruled(**given)
        scores = [each for each in session.outputs if "float" in each.type or "double" in each.type]
        self.output = (scores or session.outputs)[0].name

    def __call__(self, crops: Sequence[Array]) -> Array:
        batch = np.stack(list(map(self.preprocessing, crops)))
        batch = batch.transpose(0, 3, 1, 2) if self.channels_first else batch
        batch = np.rint(batch * 255) if self.session.dtype == np.uint8 else batch
        step = self.batch or len(batch)
        parts = (
            np.resize(batch[at : at + step], (step, *batch.shape[1:]))
            for at in range(0, len(batch), step)
        )
        return np.concatenate([self.session.run(part, [self.output])[0] for part in parts])[
            : len(batch)
        ]
