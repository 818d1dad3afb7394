"""The benchmarks: every function marked @case in this folder is found and run."""
