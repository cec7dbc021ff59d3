"""Draws what attention_sweep.py measured. Needs matplotlib and no GPU.

usage: python benchmarks/plot_attention_sweep.py sweep.json sweep.png
"""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

_TITLES = {"decode": "decode: 1 query", "verify": "verify: 4 queries", "prefill": "prefill: whole prompts"}


def plot(results: dict[str, Any], output: Path) -> None:
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    panels = figure.subplots(2, len(_TITLES), sharex=True, sharey="row")
    points = [point for point in results["points"] if point["micros"]]
    for (kind, title), (above, below) in zip(_TITLES.items(), panels.T, strict=True):
        for batch in sorted({point["batch"] for point in points}):
            line = [point for point in points if (point["kind"], point["batch"]) == (kind, batch)]
            lengths = [point["length"] for point in line]
            above.plot(lengths, [point["micros"] for point in line], ".-", label=str(batch))
            below.plot(lengths, [100 * point["floor_micros"] / point["micros"] for point in line], ".-")
        above.set(title=title, xscale="log", yscale="log")
        below.set(xlabel="keys per request", ylim=(0, 110))
        below.set_xticks([128, 1024, 8192, 131072], ["128", "1k", "8k", "128k"])
        below.minorticks_off()
        for panel in (above, below):
            panel.grid(alpha=0.3)
    panels[0, 0].set_ylabel("µs")
    panels[1, 0].set_ylabel("% of the read or matmul ceiling")
    panels[0, 0].legend(title="batch", ncols=2, fontsize="small")
    figure.suptitle(f"paged_attention on {results['device']}: 32 query heads, 8 KV heads of 128, bfloat16")
    figure.savefig(output, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, help="the JSON file to read")
    parser.add_argument("output", type=Path, help="the image to write")
    arguments = parser.parse_args()
    plot(json.loads(arguments.sweep.read_text(encoding="utf-8")), arguments.output)


if __name__ == "__main__":
    main()
