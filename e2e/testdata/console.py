"""Uses the console in a browser. The checks run in order, on one page.

Arguments: the browser, the server's URL, its config, a piece of markup, and a photo of 451 by 300.
It prints each check that passed.
"""

import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

BROWSER, URL, CONFIG, MARKUP, PHOTO = sys.argv[1:]
KEY = "operator-0123456789abcdef"
expect.set_options(timeout=60_000)


def enter_key(page, key):
    page.fill("#key", key)
    page.keyboard.press("Enter")


def visit(page, ensemble):
    page.locator("nav a", has_text=ensemble).click()
    expect(page.locator("#name")).to_have_text(ensemble)


def run(page, *texts):
    for box, text in zip(page.locator("#fields textarea").all(), texts, strict=False):
        box.fill(text)
    with page.expect_response(re.compile("api/try")):
        page.keyboard.press("Control+Enter")
    expect(page.locator("#stop")).to_be_hidden()
    return page.locator("#answer pre")


def check_keys(page):
    assert page.goto(URL).status == 401
    enter_key(page, "caller-0123456789abcdef")
    expect(page.locator("#refusal")).to_contain_text('the right "debug"')
    expect(page.locator("#app")).to_be_hidden()
    enter_key(page, KEY)
    expect(page.locator("#health")).to_have_text("serving")
    page.reload()
    expect(page.locator("#name")).to_have_text("triage")


def check_graph(page):
    expect(page.locator("#graph .step .title")).to_have_text(["query", "intent", "doubt"])
    expect(page.locator("#graph")).to_contain_text("embedding: fp32[384]")


def check_answer_and_waterfall(page):
    expect(run(page, "I was charged twice").first).to_have_text("billing")
    expect(page.locator("#waterfall summary code")).to_have_text(["query", "tokens", "encoder", "vector", "intent"])
    expect(page.locator("#graph [data-outcome=skipped] .title")).to_have_text("doubt")
    tokens = page.locator("#waterfall [data-step='query.tokens']")
    tokens.locator("summary").click()
    expect(tokens.locator("pre").first).to_have_text("[101, 1045, 2001, 5338, 3807, 102]")
    first, second = (page.locator(".bar").nth(i).bounding_box() for i in (2, 3))
    assert first["x"] <= second["x"]


def check_cache_and_live_figures(page):
    run(page, "I was charged twice")
    expect(page.locator("#took")).to_contain_text("1 of 1 from the cache")
    expect(page.locator(".tile small")).to_contain_text(["2 in all", "overall", "0 in all", "overall", "50% overall"])
    page.check("#fresh input")
    run(page, "I was charged twice")
    expect(page.locator("#trace")).to_be_visible()
    expect(page.locator("#steps tr", has_text="intent").locator("td").nth(2)).to_have_text("2")


def check_text_stays_text(page):
    text = f"{MARKUP} it's $(exit 1)"
    expect(run(page, text).first).to_have_text(f"unsure of {text}")
    command = page.locator("#curl").text_content()
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True).splitlines()
    assert words[-1] == f'{{"text": "{text}"}}' and KEY not in command
    visit(page, "numbers")
    expect(page.locator("#graph .title")).to_have_text(MARKUP)


def check_numbers_bytes_and_failures(page):
    expect(run(page, "[9007199254740993, 1]", "café")).to_have_text(["[9007199254740993, 1]", "café"])
    run(page, "[1, 2, 3]")
    expect(page.locator("#answer .bad")).to_contain_text(MARKUP)
    expect(page.locator("#graph [data-outcome=failed]")).to_have_count(1)
    run(page, '"a"')
    expect(page.locator("#answer .bad")).to_contain_text("expected int64[-1]")


def check_images(page):
    visit(page, "photo")
    page.set_input_files("#fields [type=file]", PHOTO)
    expect(page.locator("#fields img")).to_have_js_property("naturalWidth", 451)
    page.click("#run")
    expect(page.locator("#answer img")).to_have_js_property("naturalWidth", 300)
    expect(page.locator("#answer pre")).to_have_text("[300, 451]")
    expect(page.locator("#waterfall [data-step=read] img")).to_have_js_property("naturalWidth", 256)
    expect(page.locator("#curl")).to_contain_text("""-F 'image=@"chelsea.png"'""")
    page.click("#fields button")
    expect(page.locator("#fields img")).to_have_count(0)
    run(page, "no image")
    expect(page.locator("#answer .bad")).to_contain_text('step "read"')


def check_streaming(page):
    visit(page, "count")
    expect(run(page, "[3]")).to_have_text("[0] [1] [2]")


def check_servers(page):
    expect(page.locator(".server .pill")).to_have_text(["up", "count v1"])


def check_reload_error(page):
    good = Path(CONFIG).read_text()
    for text, ok in (good.replace("kind: pool", f'kind: "{MARKUP}"'), False), (good, True):
        Path(CONFIG).write_text(text)
        assert page.request.post(f"{URL}/admin/reload", headers={"Authorization": f"Bearer {KEY}"}).ok == ok
        expect(page.locator("#reload")).to_be_visible(visible=not ok)
        expect(page.locator("#reload pre")).to_contain_text("" if ok else MARKUP)
    expect(page.locator("#fields textarea")).to_have_value("[3]")


def check_narrow_and_dark(page):
    visit(page, "triage")
    run(page, "a" * 500)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=BROWSER, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    )
    page = browser.new_page()
    page.set_default_timeout(60_000)
    faults = []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda request: request.url.startswith(URL) or faults.append(request.url))
    page.on("console", lambda line: re.search("status of 40[013]", line.text) or faults.append(line.text))
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            try:
                check(page)
            finally:
                assert not faults, faults
            print(name)
    assert page.locator("img").count() == 1  # the logo
