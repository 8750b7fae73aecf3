"""Check a run by ear, and tune the detector to the answers."""
