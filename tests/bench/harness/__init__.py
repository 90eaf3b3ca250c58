"""The benchmark harness behind run.py."""
