"""Reference networks and a reference remover, for the tests and the benchmarks."""
