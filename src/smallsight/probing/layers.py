"""What every layer of a network does on a set of images, as Gram matrices."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from smallsight.adapters.torch_module import TorchAdapter, tensors_in
from smallsight.data.cache import ArrayCache
from smallsight.errors import InputError
from smallsight.parallel import batches, ordered_map
from smallsight.pixels import Array
from smallsight.progress import track
from smallsight.similarity.collector import Collector, Grams, collect_in_passes

BATCH_VALUES = 1 << 22  # of the widest layer; more would leave the cache
Listener = Callable[[str, Tensor], None]


@dataclass(frozen=True)
class _Layer:
    """Where the images lie in a layer's output, which need not be along the first axis."""

    axis: int
    interleaved: bool
    width: int
    channels_last: bool
    """Its order in memory, which can be read without a copy."""

    def rows(self, output: Tensor, count: int) -> Tensor:
        output = output.movedim(self.axis, 0)
        if self.interleaved:
            output = output.unflatten(0, (-1, count)).transpose(0, 1)
        return (output.movedim(1, -1) if self.channels_last else output).reshape(count, -1)


def layer_grams(
    adapter: TorchAdapter,
    inputs: ArrayCache,
    prepare: Callable[[Array], Array],
    patterns: Sequence[str] | None = None,
    batch_size: int | None = None,
) -> Grams:
    """A Gram matrix for each output of each module, in the order of running.

    A module's second run is ``name#2``, and the parts of a tuple are ``name[0]`` and so on.
    """

    def run(collectors: dict[str, Collector]) -> None:
        prepared = track(ordered_map(prepare, inputs), f"Running {adapter.name}", len(inputs))
        for batch in batches(prepared, batch_size or max(BATCH_VALUES // max(widths.values()), 2)):
            _listen(adapter, batch, partial(_collect, layers, collectors, len(batch)))

    with adapter.borrowed():
        layers, aliases = _survey(adapter, [prepare(inputs[index]) for index in range(3)], patterns)
        widths = {name: layer.width for name, layer in layers.items()}
        return collect_in_passes(widths, len(inputs), run).under_names(aliases)


def _collect(
    layers: dict[str, _Layer],
    collectors: dict[str, Collector],
    count: int,
    name: str,
    output: Tensor,
) -> None:
    if name in collectors:
        rows = layers[name].rows(output, count)
        collectors[name].add((rows if rows.dtype == torch.float64 else rows.float()).cpu().numpy())


def _survey(
    adapter: TorchAdapter, three: list[Array], patterns: Sequence[str] | None
) -> tuple[dict[str, _Layer], dict[str, str]]:
    """The layers to record, and for each wanted name the layer that has its values.

    Runs on two images and on three show which axis holds the images, and in what order.
    """
    marks: list[dict[str, tuple[torch.Size, dict[tuple[int, bool], Tensor]]]] = [{}, {}]
    sources, turned = dict[str, str](), set[str]()
    seen: dict[int, tuple[weakref.ref[Tensor], int, str]] = {}

    def note(count: int, name: str, output: Tensor) -> None:
        earlier, version, source = seen.get(id(output), (lambda: None, 0, ""))
        if earlier() is not output or version != output._version:  # not just handed on
            source, seen[id(output)] = name, (weakref.ref(output), output._version, name)
            marks[count - 2][name] = output.shape, dict(_sums(output, count))
            if output.ndim == 4 and output.stride(1) == 1 < output.shape[1]:
                turned.add(name)
        sources[name] = source

    for count in (2, 3):
        sources.clear()
        _listen(adapter, three[:count], partial(note, count))
    layers = {}
    for name in marks[0].keys() & marks[1].keys():
        (shape, two), (larger, more) = marks[0][name], marks[1][name]
        ways = [way for way in two if way in more and 3 * shape[way[0]] == 2 * larger[way[0]]]
        if ways and 3 * shape.numel() == 2 * larger.numel() > 0:
            way = next((w for w in ways if torch.allclose(two[w], more[w][:2], 1e-3)), ways[0])
            layers[name] = _Layer(*way, shape.numel() // 2, way == (0, False) and name in turned)
    aliases = {name: source for name, source in sources.items() if source in layers}
    if patterns is not None:
        wanted = [[name for name in aliases if _matches(name, each)] for each in patterns]
        if not all(wanted):
            raise InputError(
                f"{adapter.name} has no layer {patterns[wanted.index([])]!r}; "
                f"its layers are named like {', '.join(list(aliases)[:3])}"
            )
        aliases = {name: aliases[name] for name in aliases if any(name in w for w in wanted)}
    if not aliases:
        raise InputError(f"no layer of {adapter.name} gives a tensor with a part for each image")
    return {source: layers[source] for source in aliases.values()}, aliases


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or pattern in (name, name.split("[")[0].split("#")[0])


def _sums(output: Tensor, count: int) -> Iterator[tuple[tuple[int, bool], Tensor]]:
    """Each image's total, for each way in which the images could lie in the output."""
    for axis, length in enumerate(output.shape):
        if length and length % count == 0:
            totals = output.movedim(axis, 0).float().abs().reshape(length, -1).sum(dim=1)
            yield (axis, False), totals.view(count, -1).sum(dim=1)
            yield (axis, True), totals.view(-1, count).sum(dim=0)


def _listen(adapter: TorchAdapter, batch: list[Array], listener: Listener) -> None:
    """Each output is handed over at once, before an operation in place can change it."""
    runs = Counter[str]()

    def hook(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        runs[name] += 1
        for part, tensor in tensors_in(output, name + (f"#{runs[name]}" if runs[name] > 1 else "")):
            if tensor.is_floating_point():
                listener(part, tensor)

    if isinstance(adapter.module, torch.jit.ScriptModule):
        raise InputError("a TorchScript module hides its layers; pass the module it was made from")
    with ExitStack() as hooks:
        for name, module in adapter.module.named_modules():
            hooks.enter_context(module.register_forward_hook(partial(hook, name or "output")))
        adapter.run(batch)
