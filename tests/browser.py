"""Drives the HTML report in a browser."""

import html
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from selenium import webdriver
from selenium.webdriver.common.by import By

from harness import wait_until


class Page:
    """An open report. Every action waits for the page to settle, and fails on any message in the console."""

    def __init__(self, driver, path, size=None):
        """With a size, the report is in a frame, since no browser makes its window as narrow as a phone's."""
        self.driver = driver
        # A browser needs no new process to go from one file to another, as it would for about:blank.
        Path("blank.html").write_text("<!DOCTYPE html>")
        driver.get(Path("blank.html").resolve().as_uri())
        url = path if "://" in str(path) else Path(path).resolve().as_uri()
        if size:
            frame = f'<iframe src="{html.escape(url)}" width={size[0]} height={size[1]} frameborder=0></iframe>'
            Path("frame.html").write_text(f'<!DOCTYPE html><meta charset=utf-8><body style="margin: 0">{frame}')
        driver.get(Path("frame.html").resolve().as_uri() if size else url)
        if size:
            driver.switch_to.frame(0)
        self.settle()

    def settle(self):
        def is_idle():
            assert self.driver.get_log("browser") == []
            return self.driver.execute_script("return document.body?.getAttribute('aria-busy') !== 'true'")
        wait_until(is_idle)
        assert self.driver.get_log("browser") == []

    def go(self, fragment="", **state):
        fragment = fragment or urlencode(state)
        self.driver.execute_script(
            "history.pushState(null, '', arguments[0]); dispatchEvent(new Event('popstate'))", f"#{fragment}")
        self.settle()

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((element) => element.textContent)", selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def rows(self, selector="#view tbody tr"):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((row) => [...row.cells].map(c => c.textContent))",
            selector)

    def total(self):
        return float(self.find("#total").get_attribute("data-value"))

    def click(self, text, within="body"):
        self.find(within).find_element(By.XPATH, f".//button[normalize-space()='{text}']").click()
        self.settle()

    def press(self, selector, keys):
        self.find(selector).send_keys(keys)
        self.settle()

    def pointer_at(self, selector, across, down, actions=None):
        """Actions that move to a fraction of an element's width, `down` pixels below its top."""
        element = self.find(selector)
        size = element.size
        actions = actions or webdriver.ActionChains(self.driver)
        # The offsets of move_to_element_with_offset() mean different things in different versions of Selenium.
        actions.w3c_actions.pointer_action.source.create_pointer_move(
            duration=0, origin=element, x=int((across - 0.5) * size["width"]), y=int(down - size["height"] / 2))
        return actions

    def is_in_view(self, selector):
        """Whether a point near the element's first corner is in the window, with nothing over it."""
        return self.script("""
            const element = document.querySelector(arguments[0]), box = element.getBoundingClientRect();
            return box.width > 0 && element.contains(document.elementFromPoint(box.x + 8, box.y + 8))""", selector)

    def script(self, text, *arguments):
        return self.driver.execute_script(text, *arguments)

    def tap(self, selector):
        self.find(selector).click()
        self.settle()

    def wait_for(self, selector):
        wait_until(lambda: self.texts(selector))
        self.settle()

    def reload(self):
        self.driver.refresh()
        self.settle()

    def address(self):
        return dict(parse_qsl(self.script("return location.hash.slice(1)")))

    def perform(self, actions):
        actions.perform()
        self.settle()
