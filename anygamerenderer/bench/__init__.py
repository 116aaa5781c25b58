"""Benchmarks that run the whole product."""
