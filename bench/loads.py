"""The programs that more than one benchmark profiles."""

from bench.driver import WORKLOADS, Command

PYTHON = Command(["/usr/bin/python3", WORKLOADS / "objects.py"], {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"})
LUA = Command(["lua5.4", WORKLOADS / "trees.lua"])
SQLITE = Command(["sqlite3", ":memory:", f".read '{WORKLOADS / 'orders.sql'}'"])
INTERPRETERS = {"python": PYTHON, "lua": LUA, "sqlite": SQLITE}

CHURN_PAIRS = 5_000_000
