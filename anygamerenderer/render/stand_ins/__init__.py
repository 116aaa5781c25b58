"""What stands in for the real weights in the demo, the benchmarks and the tests."""
