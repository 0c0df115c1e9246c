#!/usr/bin/env python3
"""Redoes the README's picture from a capture of the real screen. Run it after `make`, with tmux:

    scripts/may-profile.sh scripts/screenshot.py > docs/screen.svg
"""

import itertools
import re
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/e2e"))
from harness import IPCPROF, SCRATCH
from terminal import Terminal

COLUMNS, LINES = 110, 18
FIRM_SPACE = "\N{NO-BREAK SPACE}"  # browsers drop plain ones, even under xml:space
CELL_WIDTH, CELL_HEIGHT, FONT_SIZE, BASELINE, BORDER = 9, 19, 15, 14.5, 12
INK, PAPER = "#d5d9e0", "#16191f"
BASIC_COLOURS = ["#16191f", "#f0717a", "#8fca7b", "#e8c374", "#65aef2", "#c985e3", "#5cc2cf", INK]
# Fonts leave seams between these, so they are drawn: the part of the cell filled, and how densely.
BLOCKS = {"░": (1, 0.3), "▒": (1, 0.55), "▓": (1, 0.85),
          **{glyph: (eighths / 8, 1) for eighths, glyph in enumerate("▁▂▃▄▅▆▇█", 1)}}


class Paint(NamedTuple):
    ink: str = INK
    paper: str = PAPER
    bold: bool = False
    dim: bool = False
    reverse: bool = False


def cube_colour(index: int) -> str:
    """One of the 256 colours of xterm."""
    if index < 16:
        return BASIC_COLOURS[index % 8]
    if index >= 232:
        return "#" + f"{8 + 10 * (index - 232):02x}" * 3
    steps = ((index - 16) // place % 6 for place in (36, 6, 1))
    return "#" + "".join(f"{step and 55 + 40 * step:02x}" for step in steps)


def repaint(paint: Paint, parameters: str) -> Paint:
    changes = {0: Paint()._asdict(), 1: {"bold": True}, 2: {"dim": True}, 7: {"reverse": True},
               39: {"ink": INK}, 49: {"paper": PAPER}}
    for index, colour in enumerate(BASIC_COLOURS):
        changes |= {30 + index: {"ink": colour}, 40 + index: {"paper": colour}}
    codes = (int(code or 0) for code in parameters.split(";"))
    for code in codes:
        if code in (38, 48):
            _, index = next(codes), next(codes)
            changes[code] = {"ink" if code == 38 else "paper": cube_colour(index)}
        paint = paint._replace(**changes.get(code, {}))
    return paint


def runs(capture: str) -> Iterator[tuple[int, int, Paint, str]]:
    """Column, line, paint and text of each stretch of one paint, in `tmux capture-pane -e`."""
    paint = Paint()
    for line, text in enumerate(capture.splitlines()):
        column = 0
        for parameters, run in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", text):
            if run:
                yield column, line, paint, run
                column += len(run)
            else:
                paint = repaint(paint, parameters)


def box(column: int, line: float, cells: int, colour: str, part: float = 1, density: float = 1) -> str:
    return (f'<rect x="{column * CELL_WIDTH}" y="{(line + 1 - part) * CELL_HEIGHT:g}" '
            f'width="{cells * CELL_WIDTH}" height="{part * CELL_HEIGHT:g}" fill="{colour}" '
            f'opacity="{density:g}"/>')


def shapes(column: int, line: int, paint: Paint, run: str) -> Iterator[str]:
    ink, paper = (paint.paper, paint.ink) if paint.reverse else (paint.ink, paint.paper)
    strength = 0.55 if paint.dim else 1
    if paper != PAPER:
        yield box(column, line, len(run), paper)
    for block, glyphs in itertools.groupby(run, BLOCKS.get):
        text = "".join(glyphs)
        if block:
            yield box(column, line - 0.1, len(text), ink, 0.8 * block[0], strength * block[1])
        elif text.strip():
            yield (f'<text x="{column * CELL_WIDTH}" y="{line * CELL_HEIGHT + BASELINE}" '
                   f'textLength="{len(text) * CELL_WIDTH}" fill="{ink}" opacity="{strength}"'
                   + ' font-weight="bold"' * paint.bold
                   + f">{escape(text).replace(' ', FIRM_SPACE)}</text>")
        column += len(text)


def svg(capture: str, columns: int, lines: int) -> str:
    width, height = columns * CELL_WIDTH + 2 * BORDER, lines * CELL_HEIGHT + 2 * BORDER
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-size="{FONT_SIZE}" '
        'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">',
        f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>',
        f'<g transform="translate({BORDER} {BORDER})" shape-rendering="crispEdges">',
        *(shape for run in runs(capture) for shape in shapes(*run)),
        "</g></svg>"])


def main() -> None:
    terminal = Terminal(SCRATCH, COLUMNS, LINES)
    try:
        terminal.run("cd", Path(IPCPROF).parent / "examples")
        terminal.run(IPCPROF, "--", "./image", "1000000")
        # Ten seconds or more, a CPI for each of the program's three functions, and the verdict.
        terminal.wait(r"^ [1-9]\d\.\d s [\s\S]*share.*\n( +\S+% +~?\d.*\n){3}[\s\S]*^─ memory-")
        screen = terminal.text("-e", "-N")
    finally:
        terminal.close()
    print(svg(screen, COLUMNS, LINES))


if __name__ == "__main__":
    main()
