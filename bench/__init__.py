"""Measures Sonde beside its peers. Run it with `make bench`; each file in cases/ adds rows to the table."""
