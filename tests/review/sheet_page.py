"""Drives the review sheet in a browser."""

import base64
import csv
import io
import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from pypdf import PdfReader
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.print_page_options import PrintOptions
from selenium.webdriver.support.select import Select

from tests.support.server_process import wait_until

DOWNLOAD_SUFFIXES = (".csv", ".html", ".json", ".geojson")


class Page:
    """A page object for the review sheet."""

    def __init__(self, browser, downloads):
        self.browser, self._downloads = browser, downloads
        self.run_script = browser.execute_script

    def open(self, sheet):
        if self.browser.current_url.startswith(sheet.as_uri()):
            self.browser.get("about:blank")  # Otherwise it is a reload, which keeps the selection.
        self.browser.get(sheet.as_uri())
        self._sheet = sheet
        self._record_errors()
        return self

    def reopen(self):
        return self.open(self._sheet)

    def reload(self):
        self.browser.refresh()
        self._record_errors()

    def _record_errors(self):
        self.run_script("""
            window.pageErrors = [];
            addEventListener("error", ({ message }) => pageErrors.push(message));
            addEventListener("unhandledrejection", ({ reason }) => pageErrors.push(String(reason)));
        """)

    def _clear_message(self):
        self.run_script("document.querySelector('#message').replaceChildren()")

    def find_element(self, selector):
        return self.browser.find_element("css selector", selector)

    def click(self, selector):
        """Scrolls the element to the viewport's center first, so that no toolbar covers it."""
        element = self.find_element(selector)
        if not self.run_script("return arguments[0].closest('nav, footer')", element):
            self.run_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()

    def drag_across_photo(self, start, end):
        """`start` and `end` are (x, y) in fractions of the visible part of the photo."""
        viewport = self.find_element("article.current .stage .viewport")
        width, height = viewport.size["width"], viewport.size["height"]
        start_offset, end_offset = (
            (round((x - 0.5) * width), round((y - 0.5) * height)) for x, y in (start, end)
        )
        actions = ActionChains(self.browser, duration=0)
        actions.move_to_element_with_offset(viewport, *start_offset).click_and_hold()
        actions.move_to_element_with_offset(viewport, *end_offset).release().perform()

    def select_filters(self, **values):
        self._clear_message()  # It may cover the filters.
        for name, value in values.items():
            Select(self.find_element(f"#filters [name={name}]")).select_by_value(value)

    def press_keys(self, *keys, modifiers=()):
        actions = ActionChains(self.browser)
        for key in modifiers:
            actions.key_down(key)
        actions.send_keys(*keys)
        for key in modifiers:
            actions.key_up(key)
        actions.perform()

    def get_texts(self, selector):
        script = "return Array.from(document.querySelectorAll(arguments[0]), (e) => e.textContent)"
        return self.run_script(script, selector)

    def get_text(self, selector):
        return self.get_texts(selector)[0]

    def get_listed_names(self):
        return [name.rpartition("/")[2] for name in self.get_texts("article:not([hidden]) h2")]

    def get_selected_name(self):
        return self.get_text("article.current h2").rpartition("/")[2]

    def get_overview_rows(self):
        """Each row's cells, by directory name."""
        rows = self.run_script("""
            return [...document.querySelectorAll("#overview tbody tr")].map((row) =>
              [...row.cells].map((cell) => cell.textContent))
        """)
        return {name: cells for name, *cells in rows}

    def get_decided_levels(self):
        """The engineer's levels, by photo, from the training CSV."""
        if self.get_overview_total("Decided") == "–":
            return {}
        return {Path(row["path"]).name: row["level"] for row in self.export_rows("csv-corrosion")}

    def get_badges(self):
        """The selected photo's level for each model."""
        return self.get_texts("article.current .result .badge")

    def get_selection(self):
        """The model and photo of the highlighted result, of which there is exactly one."""
        (model,) = self.get_texts(".result.current .eyebrow")
        return model, self.get_selected_name()

    def get_notes(self):
        """The selected photo's notes, without their authors."""
        return [text.partition(": ")[2] for text in self.get_texts("article.current .notes p")]

    def is_in_sight(self, selector):
        """Whether the element's center is in the viewport, and nothing covers it."""
        script = """
            const { left, top, width, height } = arguments[0].getBoundingClientRect();
            const topmost = document.elementFromPoint(left + width / 2, top + height / 2);
            return arguments[0].contains(topmost);
        """
        return self.run_script(script, self.find_element(selector))

    def wait_for_frames(self):
        """Returns once scroll events and resize observers have run."""
        script = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        self.browser.execute_async_script(script)

    def export(self, item):
        self.click("#export")
        return self.download(f"#export-menu [value='{item}']")

    def export_rows(self, item):
        with self.export(item).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def save_copy(self, path):
        return Path(shutil.copy(self.download("#save-copy"), path))

    def export_log(self):
        html = self.download("#save-copy").read_text("utf-8")
        return json.loads(re.search(r'id="decisions">([^<]*)', html)[1])["entries"]

    def set_name(self, name):
        self.run_script("scrollTo(0, 0)")
        self.find_element("#reviewer-name").send_keys(name, Keys.ENTER)

    @contextmanager
    def use_other_browser(self, name=""):
        """Reloads the page with empty storage, and afterwards with the user's own again."""
        storage = self.run_script("return {...localStorage}")
        self.clear_storage()
        self.reopen()
        if name:
            self.set_name(name)
        yield
        self.run_script("localStorage.clear(); Object.assign(localStorage, arguments[0])", storage)
        self.reopen()

    @contextmanager
    def resize(self, width, height):
        """A window can't be as narrow as a phone, so the page is opened in a frame."""
        sheet = self._sheet
        wrapper = sheet.with_name("wrapper.html")
        wrapper.write_text(
            f'<body style="margin: 0"><iframe src="{sheet.name}" style="border: 0" '
            f'width="{width}" height="{height}"></iframe>'
        )
        self.browser.get(wrapper.as_uri())
        self.browser.switch_to.frame(0)
        try:
            self._record_errors()
            self.find_element("h1").click()
            yield
            assert not self.run_script("return pageErrors")
        finally:
            self.browser.switch_to.default_content()

    def get_overview_total(self, title):
        column = self.get_texts("#overview thead tr:last-child th").index(title)
        return self.get_texts("#overview tbody tr:first-child > *")[column]

    def download(self, selector):
        for old_file in self._downloads.iterdir():
            old_file.unlink()
        self.click(selector)

        def is_download_complete():
            files = list(self._downloads.iterdir())
            return (
                len(files) == 1 and files[0].suffix in DOWNLOAD_SUFFIXES and files[0].stat().st_size
            )

        wait_until(is_download_complete, 30)
        return next(self._downloads.iterdir())

    def load_decisions(self, copy):
        """Returns the status message."""
        self._clear_message()
        self.find_element("#load-file").send_keys(str(copy))
        wait_until(lambda: self.get_text("#message"))
        return self.get_text("#message")

    def clear_storage(self):
        """Simulates a browser on another machine."""
        self.run_script("localStorage.clear()")

    def print_pages(self):
        """The text of each page, on A4."""
        options = PrintOptions()
        options.set_page_size(PrintOptions.A4)
        pdf = PdfReader(io.BytesIO(base64.b64decode(self.browser.print_page(options))))
        return [" ".join(page.extract_text().split()) for page in pdf.pages]
