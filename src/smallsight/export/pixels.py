"""``smallsight.pixels`` as ONNX nodes. Planes have shape (1, channels, H, W)."""

from smallsight.export.graph import Graph
from smallsight.pixels import BLUE, FLOAT_PEAK, FLOAT_SLACK, RED, WHITE_LEVELS


def unit_planes(g: Graph, image: str, known: float | None) -> str:
    """Three planes from 0 to 1. An image of whole numbers is taken to have had an integer type.

    That type is 16-bit where the model has a ``known`` white level.
    """
    peak = g.ReduceMax(g.Abs(image), keepdims=0)
    fractional = g.Greater(g.ReduceMax(g.Abs(g.Sub(image, g.Round(image))), keepdims=0), 0.0)
    slack, white = g.Where(fractional, FLOAT_SLACK, 1.0), peak
    for level in reversed(WHITE_LEVELS):
        white = g.Where(g.LessOrEqual(peak, g.Mul(slack, level)), level, white)
    white = g.Where(g.And(fractional, g.LessOrEqual(peak, FLOAT_PEAK)), 1.0, white)
    if known is not None:
        white = g.Where(fractional, white, g.Max(white, known))
    planes = g.Unsqueeze(g.Transpose(g.Div(image, white), perm=[2, 0, 1]), [0])
    return g.Expand(planes, [1, 3, 1, 1])


def brightness(g: Graph, planes: str) -> str:
    red, green, blue = (g.Gather(planes, [index], axis=1) for index in range(3))
    return g.Add(green, g.Add(g.Mul(g.Sub(red, green), RED), g.Mul(g.Sub(blue, green), BLUE)))
