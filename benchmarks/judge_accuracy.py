"""Does a judge agree with Clotho's writers on which of two sounds is the distant one?

python benchmarks/judge_accuracy.py CLOTHO_CAPTIONS.csv... [--judge NAME]
"""

import argparse
import re

import numpy as np
import polars as pl

import solomix

ENDING = re.compile(r" in the (background|distance)\.?$")
CONJUNCTION = re.compile(r",? (?:while|as|with|and) ")
# A clause with one of these holds several sounds, or gives its distance away.
CUE = re.compile(r",|ground\b|\b(then|followed|before|after|far)\b|\b(distan|faint|loud|quiet|near|close)")


def near_and_far(caption):
    """From "a frog croaks while rain falls in the background", the frog and the rain. Else None."""
    text, is_placed = ENDING.subn("", caption.strip().lower())
    clauses = tuple(CONJUNCTION.split(text))
    return clauses if is_placed and len(clauses) == 2 and not any(map(CUE.search, clauses)) else None


def main(files, judge):
    captions = pl.concat(pl.read_csv(file).select("^caption_.*$").unpivot()["value"] for file in files)
    pairs = sorted(set(filter(None, map(near_and_far, captions))))
    answers = solomix.judge([*pairs, *(pair[::-1] for pair in pairs)], judge=judge)
    says_far = np.sign((answers["p_far"] - answers["p_close"]).fill_null(0).to_numpy()).reshape(2, -1)
    scores = 0.5 + (says_far[0] - says_far[1]) / 4
    # Writers spend more words on the nearer sound. With these two groups weighted equally, length scores 0.5.
    excess = np.array([len(near) - len(far) for near, far in pairs])
    groups = scores[excess > 0], scores[excess < 0]
    accuracy = np.mean([group.mean() for group in groups])
    error = np.sqrt(sum(group.var(ddof=1) / len(group) for group in groups)) / 2
    print(f"{accuracy:.3f} ± {1.96 * error:.3f} on {sum(map(len, groups)):,} captions")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--judge", default="default")
    main(**vars(parser.parse_args()))
