"""Results as Markdown: every row for the terminal, and the headlines for the marked part of a page."""

import textwrap

from solomix.io.atomic import write_text

START, END = "<!-- benchmarks.speed writes from here -->", "<!-- benchmarks.speed writes to here -->"
HEADER = (
    "| Feature | Input | CPU, s | MB | Baseline | CPU, s | Whole process | Call alone |\n"
    "|---|---|--:|--:|---|--:|--:|--:|"
)


def write(page, features, results):
    """`features` are those to show, on their large inputs."""
    text = page.read_text() if page.exists() else START + END
    before, started, rest = text.partition(START)
    _, ended, after = rest.partition(END)
    if not (started and ended):
        raise SystemExit(f"{page} needs the lines {START} and {END}, in that order.")
    write_text(page, f"{before}{START}\n\n{body(features, results)}\n\n{END}{after}")


def body(features, results):
    shown = [(feature, case) for feature in features if (case := results.get(f"{feature.name}, large"))]
    rows = [row for _, case in shown for row in lines(case)]
    machines, commits = (sorted({case[key] for _, case in shown}) for key in ("machine", "commit"))
    where = wrapped(f"Measured at {', '.join(commits)}, on {'; '.join(machines)}.")
    details = [
        wrapped(" ".join([f"`{feature.name}`: {feature.description}", *case["notes"]]), "- ", "  ")
        for feature, case in shown
    ]
    return "\n\n".join(["\n".join([HEADER, *rows]), where, "## What is compared", "\n".join(details)])


def lines(case):
    """One for each baseline. Its costs are the command's, if there is one."""
    for baseline in dict.fromkeys(row["baseline"] for row in case["rows"]):
        ways = {row["way"]: row for row in case["rows"] if row["baseline"] == baseline}
        ours, theirs = ((ways.get("CLI") or ways["API"])[side] for side in ("ours", "theirs"))
        cells = [f"`{case['feature']}`", case["input"], number(ours["cpu_s"]), f"{ours['peak_mb']:,.0f}"]
        if theirs:
            cells += [baseline + " †" * theirs["is_scaled"], number(theirs["cpu_s"])]
            cells += [ratio(ways[way]) if way in ways else "" for way in ("CLI", "API")]
        yield "| " + " | ".join(cells + [""] * (8 - len(cells))) + " |"


def ratio(row):
    return f"**{number(row['theirs']['cpu_s'] / row['ours']['cpu_s'], 2)}x**"


def number(value, digits=3):
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if rounded >= 10 ** (digits - 1) else f"{rounded:#.{digits}g}"


def wrapped(text, first_indent="", indent=""):
    return textwrap.TextWrapper(118, first_indent, indent, break_on_hyphens=False).fill(text)
