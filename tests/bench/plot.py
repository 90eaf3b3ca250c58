#!/usr/bin/env python3
"""Draws the scatter sweep from the JSON output of run.py. It needs matplotlib.

Each point is one shape. The upper row has its ratio to PyTorch, and the lower row its share of the
card's copy rate. The picture's format follows from its name: .png is smaller here than .svg.
"""

import argparse
from pathlib import Path
from typing import Any

from harness.device import DISTRIBUTIONS
from harness.report import Record, read_records
from harness.sweep import LEAST_RATIO, WIDTHS
from matplotlib import colormaps
from matplotlib.figure import Figure

TITLES = {"equal": "all equal", "graphs": "real graphs"}


def draw_column(ratios: Any, shares: Any, records: list[Record]) -> None:
    sizes = [r["least_bytes"] for r in records]
    peers = [100 * r["copy_share"] / r["ratio"] for r in records]
    shares.scatter(sizes, peers, s=6, color="0.75", linewidths=0, label="PyTorch")
    for number, width in enumerate(WIDTHS):
        own = [r for r in records if r["width"] == width]
        colour = colormaps["viridis"](0.92 * number / (len(WIDTHS) - 1))
        style = {"s": 11, "color": colour, "linewidths": 0}
        sizes = [r["least_bytes"] for r in own]
        ratios.scatter(sizes, [r["ratio"] for r in own], **style)
        shares.scatter(sizes, [100 * r["copy_share"] for r in own], label=f"width {width}", **style)
    ratios.axhline(LEAST_RATIO, color="firebrick", linewidth=0.8)
    ratios.set(xscale="log", yscale="log")
    ratios.yaxis.set_major_formatter("{x:g}")
    shares.set(xlabel="bytes in and out")
    for axes in (ratios, shares):
        axes.grid(color="0.92")
        axes.set_axisbelow(True)


def draw(records: list[Record]) -> Figure:
    columns: dict[str, list[Record]] = {name: [] for name in (*DISTRIBUTIONS, "graphs")}
    for record in records:
        columns.get(record["distribution"], columns["graphs"]).append(record)
    columns = {name: own for name, own in columns.items() if own}
    picture = Figure(figsize=(11, 5.6), layout="constrained")
    grid = picture.subplots(2, len(columns), sharex=True, sharey="row", squeeze=False)
    for ratios, shares, (name, own) in zip(*grid, columns.items(), strict=True):
        ratios.set_title(TITLES.get(name, name))
        draw_column(ratios, shares, own)
    grid[0][0].set_ylabel(f"ratio to PyTorch (line: {LEAST_RATIO})")
    grid[1][0].set_ylabel("% of the copy rate")
    picture.legend(*grid[1][0].get_legend_handles_labels(), loc="outside lower center", ncols=8)
    picture.suptitle(f"Scatter sum of f32 rows on {records[0]['card']}")
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="later files replace earlier figures")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="such as docs/internals/sweep.png"
    )
    arguments = parser.parse_args()
    records = [r for r in read_records(arguments.results) if r["group"] == "sweep" and r["ratio"]]
    if not records:
        parser.error("the results hold no sweep point with a peer")
    draw(records).savefig(arguments.output, dpi=100)


if __name__ == "__main__":
    main()
