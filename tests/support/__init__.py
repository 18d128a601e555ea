"""Fixtures, fakes and process control that the tests and the benchmarks share."""
