"""The benchmarks. Each measures with `harness.py`, and `cli/bench.py` has the `agr bench` commands that run them."""
