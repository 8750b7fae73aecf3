"""Write the results into the part of a page that lies between two markers."""

import textwrap

from solomix.io.atomic import write_text

START, END = "<!-- benchmarks.speed writes from here -->", "<!-- benchmarks.speed writes to here -->"
HEADER = (
    "| Feature | Input | Way | Wall, s | CPU, s | MB | A CPU-second | Baseline | Wall, s | CPU, s | MB "
    "| Wall ratio | CPU ratio |\n|---|---|---|--:|--:|--:|--:|---|--:|--:|--:|--:|--:|"
)


def write(page, features, results):
    text = page.read_text() if page.exists() else START + END
    before, started, rest = text.partition(START)
    _, ended, after = rest.partition(END)
    if not (started and ended):
        raise SystemExit(f"{page} needs the lines {START} and {END}, in that order.")
    write_text(page, f"{before}{START}\n\n{body(features, results)}\n\n{END}{after}")


def body(features, results):
    rows, details = [], []
    for name, feature in features.items():
        cases = [case for case in results.values() if case["feature"] == name]
        cases.sort(key=lambda case: case["amount"])
        rows += [line(name, case, row) for case in cases for row in case["rows"]]
        if cases:
            notes = [f"{case['input']}: {' '.join(case['notes'])}" for case in cases if case["notes"]]
            details.append(bullet(f"`{name}`: {feature.description}", ""))
            details += [bullet(note, "  ") for note in (*notes, *steps_a_second(cases))]
    machines = "; ".join(sorted({case["machine"] for case in results.values()}))
    parts = [f"Measured on: {machines}.", "\n".join([HEADER, *rows]), "### What is compared"]
    return "\n\n".join([*parts, "\n".join(details)])


def line(name, case, row):
    ours, theirs = row["ours"], row["theirs"]
    rate = f"{number(case['work'][0] / ours['cpu_s'])} {case['work'][1]}" if case["work"] else ""
    cells = [f"`{name}`", case["input"], row["way"], *costs(ours), rate]
    if theirs:
        wall, cpu = (number(theirs[each] / ours[each], 2) for each in ("wall_s", "cpu_s"))
        cells += [row["baseline"] + " †" * theirs["is_scaled"], *costs(theirs), f"{wall}x", f"**{cpu}x**"]
    return "| " + " | ".join(cells + [""] * (13 - len(cells))) + " |"


def steps_a_second(cases):
    """From the difference between two trainings, which leaves out what is done once."""
    if len(cases) != 2 or not all(case["work"] and case["work"][1] == "steps" for case in cases):
        return []
    few, many = (case["rows"][-1] for case in cases)
    added_s = [many[side]["wall_s"] - few[side]["wall_s"] for side in ("ours", "theirs")]
    if min(added_s) <= 0:
        return []
    ours, theirs = (number((cases[1]["amount"] - cases[0]["amount"]) / each, 2) for each in added_s)
    return [f"From the difference between the sizes: {ours} steps a second, and {theirs} for the baseline."]


def costs(side):
    return number(side["wall_s"]), number(side["cpu_s"]), f"{side['peak_mb']:,.0f}"


def number(value, digits=3):
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if rounded >= 10 ** (digits - 1) else f"{rounded:#.{digits}g}"


def bullet(text, indent):
    wrapper = textwrap.TextWrapper(118, f"{indent}- ", f"{indent}  ", break_on_hyphens=False)
    return wrapper.fill(text)
