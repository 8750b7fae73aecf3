"""The features that `benchmarks.speed` times, and their baselines.

A job runs in a process of its own, whose start-up is measured. So the modules that hold jobs import heavy
libraries only inside the job that needs them.
"""
