"""How often the verdict is right: `python -m benchmarks.verdicts --help`."""
