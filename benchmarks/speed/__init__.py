"""Times miqp-select beside other tools, and writes docs/benchmarks.md from the results."""
