"""The report, in a real browser."""

from browser import MARKUP, PageCase


class InChromium(PageCase):
    def test_a_click_on_a_lane_shows_its_thread(self):
        def script(seen):
            if seen.task != "go":
                return f"{seen.task} says {MARKUP}"
            return "done" if seen.replies else [("Agent", {"name": name, "prompt": name}) for name in ("ant", "bee")]

        self.deputize("run", "go", *self.provider(script), "--report", "page.html")
        url, threads = (self.folder / "page.html").as_uri(), self.page.locator("aside:visible")

        self.page.goto(url)
        self.assertEqual(threads.count(), 0)
        self.page.locator(".lane", has_text="bee").click()
        [thread] = threads.all_inner_texts()
        self.assertIn(f"bee says {MARKUP}", thread)
        self.assertNotIn("ant says", thread)
        threads.get_by_text("Close").click()
        self.assertEqual(threads.count(), 0)
        self.assertEqual((self.errors, self.requests), ([], [url]))
