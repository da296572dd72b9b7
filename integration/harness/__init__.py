"""Real servers and a wire-level client, for the tests and the benchmarks."""
