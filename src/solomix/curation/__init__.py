"""Score a corpus, give verdicts and recover solo segments."""
