"""usage: python3 -m bench.open_page PAGE RUNS [FRAGMENT]

Opens an HTML report in Chromium, and prints the seconds until it takes input and the bytes of its JavaScript heap.
This is a command of its own so that the browser runs under the same limits as every other command.
"""

import statistics
import sys
from pathlib import Path

from tests.chromium import chromium

# Gives the seconds from the start of navigation until the page is drawn and takes input, and its heap in bytes.
WHEN_INTERACTIVE = """
    const done = arguments[0];
    const check = () => document.body.getAttribute("aria-busy") === "false"
        ? requestAnimationFrame(() => done([performance.now() / 1000, performance.memory.usedJSHeapSize]))
        : setTimeout(check, 5);
    check();
"""


def open_page(page: Path, runs: int, fragment: str = "") -> tuple[float, float]:
    figures = []
    with chromium() as driver:
        driver.get(page.as_uri())  # The browser is still starting while it loads its first page.
        for _ in range(runs):
            driver.get("about:blank")
            driver.get(f"{page.as_uri()}#{fragment}")
            figures.append(driver.execute_async_script(WHEN_INTERACTIVE))
    return statistics.median(seconds for seconds, _ in figures), min(memory for _, memory in figures)


if __name__ == "__main__":
    print(*open_page(Path(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]))
