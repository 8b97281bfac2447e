"""What every layer of a network does on a set of images, as Gram matrices."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from smallsight.adapters.torch_module import TorchAdapter, tensors_in
from smallsight.data.cache import ArrayCache
from smallsight.errors import InputError
from smallsight.parallel import batches, ordered_map
from smallsight.pixels import Array
from smallsight.progress import track
from smallsight.similarity.collector import Collector, Grams, collect_in_passes

# Of the widest layer, in a batch. Fewer would mean more calls, and more would leave the cache.
BATCH_VALUES = 1 << 22

type Hook = Callable[[str, Tensor], None]


class _BatchAxis(NamedTuple):
    """Where the images lie in an output. That need not be the first axis, nor a whole one."""

    axis: int
    interleaved: bool
    """Where the axis is longer than the batch: whether the images take turns along it."""


@dataclass(frozen=True)
class _Layout:
    """How to read a layer's output as one row of ``width`` values for each image."""

    batch: _BatchAxis
    width: int
    channels_last: bool
    """Its order in memory, which can be read without a copy."""

    def rows(self, output: Tensor, count: int) -> Array:
        output = output.movedim(self.batch.axis, 0)
        if self.batch.interleaved:
            output = output.unflatten(0, (-1, count)).transpose(0, 1)
        if self.channels_last:
            output = output.movedim(1, -1)
        rows = output.detach().reshape(count, -1)
        return (rows if rows.dtype == torch.float64 else rows.float()).cpu().numpy()


class _Output(NamedTuple):
    """What a trial run keeps of one output."""

    shape: torch.Size
    totals: dict[_BatchAxis, Tensor]
    """Each image's total, for each place where the images could lie."""
    channels_last: bool


class _Trial:
    """A run on a few images, which notes each distinct output."""

    def __init__(self, adapter: TorchAdapter, batch: list[Array]) -> None:
        self.outputs: dict[str, _Output] = {}
        # For each layer, the first that gave its tensor. A container only hands one on.
        self.sources: dict[str, str] = {}
        self._count = len(batch)
        self._seen: dict[int, tuple[weakref.ref[Tensor], int, str]] = {}
        _run_with_hook(adapter, batch, self._note)

    def _note(self, name: str, output: Tensor) -> None:
        # A tensor from inference mode does not count its changes in place, so it is taken as new.
        if not output.is_inference():
            earlier, version, source = self._seen.get(id(output), (lambda: None, 0, ""))
            if earlier() is output and version == output._version:
                self.sources[name] = source
                return
            self._seen[id(output)] = weakref.ref(output), output._version, name
        channels_last = output.ndim == 4 and output.shape[1] > 1 and output.stride(1) == 1
        self.sources[name] = name
        self.outputs[name] = _Output(output.shape, _totals(output, self._count), channels_last)


def layer_grams(
    adapter: TorchAdapter,
    images: ArrayCache,
    prepare: Callable[[Array], Array],
    patterns: Sequence[str] | None = None,
    batch_size: int | None = None,
) -> Grams:
    """A Gram matrix for each output of each module, in the order of running.

    A module's second run is ``name#2``, and the parts of a tuple are ``name[0]`` and so on.

    Parameters
    ----------
    adapter
        The network.
    images, prepare
        The images, and what makes the network's input, of shape (H, W, channels), from one.
    patterns
        The names or patterns of the layers to keep; all by default.
    batch_size
        By default, what keeps the widest layer in the processor's cache.
    """

    def run(collectors: dict[str, Collector]) -> None:
        inputs = _of_one_shape(ordered_map(prepare, images))
        size = batch_size or max(BATCH_VALUES // max(widths.values()), 2)
        for batch in batches(track(inputs, f"Running {adapter.name}", len(images)), size):
            _run_with_hook(adapter, batch, partial(_collect, layouts, collectors, len(batch)))

    with adapter.borrowed():
        three = list(_of_one_shape(prepare(images[index]) for index in range(3)))
        layouts, sources = _find_layers(adapter, three)
        if patterns is not None:
            sources = _matching(sources, patterns, adapter.name)
        widths = {source: layouts[source].width for source in sources.values()}
        return collect_in_passes(widths, len(images), run).under_names(sources)


def _of_one_shape(inputs: Iterable[Array]) -> Iterator[Array]:
    shape = None
    for each in inputs:
        shape = shape or each.shape
        if each.shape != shape:
            raise InputError(
                f"layers are compared on inputs of one shape, and got {shape} and {each.shape}; "
                "give size, or a transform that ends at one size"
            )
        yield each


def _collect(
    layouts: dict[str, _Layout],
    collectors: dict[str, Collector],
    count: int,
    name: str,
    output: Tensor,
) -> None:
    if name in collectors:
        collectors[name].add(layouts[name].rows(output, count))


def _find_layers(
    adapter: TorchAdapter, three: list[Array]
) -> tuple[dict[str, _Layout], dict[str, str]]:
    """The layout of each distinct output, and for each layer the output that has its values."""
    on_two, on_three = _Trial(adapter, three[:2]), _Trial(adapter, three)
    layouts = {}
    for name in on_two.outputs.keys() & on_three.outputs.keys():
        layout = _layout(on_two.outputs[name], on_three.outputs[name])
        if layout is not None:
            layouts[name] = layout
    sources = {name: source for name, source in on_three.sources.items() if source in layouts}
    if not sources:
        raise InputError(f"no layer of {adapter.name} gives a tensor with a part for each image")
    return layouts, sources


def _layout(two: _Output, three: _Output) -> _Layout | None:
    """The images lie along an axis that grows with the batch, and keep their totals as it does."""
    if not 3 * two.shape.numel() == 2 * three.shape.numel() > 0:
        return None
    growing = [
        batch
        for batch in two.totals
        if batch in three.totals and 3 * two.shape[batch.axis] == 2 * three.shape[batch.axis]
    ]
    if not growing:
        return None
    steady = [b for b in growing if torch.allclose(two.totals[b], three.totals[b][:2], rtol=1e-3)]
    batch = (steady or growing)[0]
    channels_last = three.channels_last and batch == _BatchAxis(0, interleaved=False)
    return _Layout(batch, two.shape.numel() // 2, channels_last)


def _totals(output: Tensor, count: int) -> dict[_BatchAxis, Tensor]:
    totals = {}
    for axis, length in enumerate(output.shape):
        if length and length % count == 0:
            along = output.movedim(axis, 0).float().abs().reshape(length, -1).sum(dim=1)
            totals[_BatchAxis(axis, interleaved=False)] = along.view(count, -1).sum(dim=1)
            totals[_BatchAxis(axis, interleaved=True)] = along.view(-1, count).sum(dim=0)
    return totals


def _matching(sources: dict[str, str], patterns: Sequence[str], network: str) -> dict[str, str]:
    wanted = set()
    for pattern in patterns:
        names = [name for name in sources if _matches(name, pattern)]
        if not names:
            raise InputError(
                f"{network} has no layer {pattern!r}; "
                f"its layers are named like {', '.join(list(sources)[:3])}"
            )
        wanted.update(names)
    return {name: source for name, source in sources.items() if name in wanted}


def _matches(name: str, pattern: str) -> bool:
    module = name.split("[")[0].split("#")[0]
    return fnmatchcase(name, pattern) or pattern in (name, module)


def _run_with_hook(adapter: TorchAdapter, batch: list[Array], hook: Hook) -> None:
    """Each output is handed over at once, before an operation in place can change it."""
    runs = Counter[str]()

    def on_forward(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        runs[name] += 1
        numbered = name if runs[name] == 1 else f"{name}#{runs[name]}"
        for part, tensor in tensors_in(output, numbered):
            if tensor.is_floating_point():
                hook(part, tensor)

    if isinstance(adapter.module, torch.jit.ScriptModule):
        raise InputError("a TorchScript module hides its layers; pass the module it was made from")
    with ExitStack() as hooks:
        for name, module in adapter.module.named_modules():
            hooks.enter_context(module.register_forward_hook(partial(on_forward, name or "output")))
        adapter.run(batch)
