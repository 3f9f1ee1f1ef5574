"""Runs inside the peers' environment: draws the report's rows, which come as JSON."""

from __future__ import annotations

import json
import sys

from matplotlib.figure import Figure

MEASURES = ["Wall time, s", "CPU time, s", "Peak memory, MB"]
STYLES = {
    "Cowl": ("o", "#0b62d6"),
    "Java Hudi": ("s", "#d1495b"),
    "Flink CDC": ("D", "#8f2d56"),
    "Flink and Paimon": ("P", "#6a4c93"),
    "delta-rs": ("^", "#e09f3e"),
    "hudi-rs": ("v", "#2a9d8f"),
    "floor": ("|", "#222222"),
}


def draw(rows: list[list[str]], path: str) -> None:
    workloads = list(dict.fromkeys(row[0] for row in rows))
    figure = Figure(figsize=(12, 1.5 + 0.27 * len(workloads)), layout="constrained")
    panels = figure.subplots(1, len(MEASURES), sharey=True)
    for column, (panel, title) in enumerate(zip(panels, MEASURES, strict=True), start=2):
        for engine, (marker, colour) in STYLES.items():
            own = [row for row in rows if row[1] == engine]
            values = [float(row[column]) for row in own]
            places = [workloads.index(row[0]) for row in own]
            panel.scatter(values, places, 60, colour, marker=marker, label=engine, zorder=2)
        panel.set(title=title, xscale="log", xlabel="less is better")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.grid(color="#e4e4e4")
    panels[0].set_yticks(range(len(workloads)), workloads)
    panels[0].invert_yaxis()
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(STYLES)
    )
    figure.savefig(path, dpi=90, metadata={"Software": None})


if __name__ == "__main__":
    draw(json.load(sys.stdin), sys.argv[1])
