"""The token curve, drawn with characters."""

from collections.abc import Iterator

from rich.text import Text

from context_compression.cli.output import out
from context_compression.replay.labels import counted, printable, short_number
from context_compression.replay.results import LAYERS, Curve

_ROWS = 9
_MARGIN = 12
_COLOURS = {"offload": "green", "truncate": "yellow", "summary": "magenta", "last_resort": "red"}


def print_curve(curve: Curve) -> None:
    if not curve.tokens:
        return
    columns = _columns(len(curve.tokens), max(10, min(out.width, 120) - _MARGIN - 11))
    ascii_only = out.options.ascii_only
    out.print(f"{printable(curve.title)}: input tokens per step", style="bold", soft_wrap=True)
    for row in (*_bars(curve, columns, ascii_only), *_marks(curve, columns, ascii_only)):
        out.print(row, no_wrap=True, overflow="crop")
    last = counted(len(curve.tokens), "step")
    out.print(f"{'':{_MARGIN + 2}}0{last:>{len(columns) - 1}}\n", style="dim")


def _columns(calls: int, width: int) -> list[range]:
    """The calls under each column: several in a long session, one repeated in a short one."""
    width = min(width, max(calls * 4, 10))
    starts = [column * calls // width for column in range(width + 1)]
    return [range(starts[i], max(starts[i + 1], starts[i] + 1)) for i in range(width)]


def _bars(curve: Curve, columns: list[range], ascii_only: bool) -> Iterator[Text]:
    blocks, rule, axis = (" ....::##", "-", "|") if ascii_only else (" ▁▂▃▄▅▆▇█", "╌", "┤")
    peak = max(curve.tokens)
    ceiling = max(peak, min(curve.window, 2 * peak), 1)
    heights = [max(curve.tokens[call] for call in column) * _ROWS / ceiling for column in columns]
    trigger_row = (curve.trigger * _ROWS - 1) // ceiling
    for row in reversed(range(_ROWS)):
        label = short_number(ceiling * (row + 1) / _ROWS) if row % 3 == 2 else ""
        if row == trigger_row:
            label = short_number(curve.trigger)
        line = Text.assemble((f"{label:>{_MARGIN}} {axis}", "dim"))
        for height in heights:
            eighths = round(8 * min(max(height - row, 0), 1))
            if eighths:
                line.append(blocks[eighths], "blue")
            else:
                line.append(rule if row == trigger_row else " ", "dim")
        if row == trigger_row:
            line.append(" trigger", "dim")
        elif row == _ROWS - 1 and ceiling == curve.window:
            line.append(" window", "dim")
        yield line


def _marks(curve: Curve, columns: list[range], ascii_only: bool) -> Iterator[Text]:
    mark = "^" if ascii_only else "▲"
    for layer, label in LAYERS.items():
        calls = [min(edit.call, len(curve.tokens) - 1) for edit in curve.edits if edit.layer == layer]
        marked = {next(i for i, column in enumerate(columns) if call in column) for call in calls}
        if marked:
            cells = "".join(mark if i in marked else " " for i in range(len(columns)))
            yield Text(f"{label:>{_MARGIN}}  {cells} x{len(calls)}", _COLOURS[layer])
