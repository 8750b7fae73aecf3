"""The few-shot question that an LLM judge is asked. Its three examples follow Park, Dang and Zhu's."""

from solomix.judges.judge import Pair

INSTRUCTIONS = """\
You are mixing two sounds into one natural scene. You get a description of the base sound and one of the \
candidate sound. Decide how loud the candidate should be beside the base. Reply with exactly one word:
far: the candidate is distant, and clearly quieter than the base.
same: the two are about equally loud.
close: the candidate is very near, and clearly louder than the base."""

EXAMPLES = {
    ("Laid-back music plays.", "A person is speaking."): "close",
    ("A child is laughing.", "A woman is talking."): "same",
    ("Birds are chirping.", "A branch sways out in the wild."): "far",
}
LONGEST_DESCRIPTION = 400  # characters; a longer one could overflow a small model's context


def question(pair: Pair) -> str:
    turns = [f"{_turn(example)} {answer}" for example, answer in EXAMPLES.items()]
    return "\n\n".join([*turns, _turn(pair)])


def _turn(pair: Pair) -> str:
    base, candidate = (" ".join(text.replace("_", " ").split())[:LONGEST_DESCRIPTION] for text in pair)
    return f"USER:\nBase: {base}\nCandidate: {candidate}\nASSISTANT:"
