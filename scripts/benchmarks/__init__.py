"""Timings behind the figures in docs/benchmarks.md."""
