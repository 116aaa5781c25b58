"""Every benchmark. Each measures with `harness.py`, and `cli/bench.py` makes it an `agr bench` command."""
