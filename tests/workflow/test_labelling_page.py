import csv

import numpy as np
import pytest
import scripted

from pond_keras import workflow
from pond_keras.data.origin import Origin

pytestmark = pytest.mark.one_backend

SCRIPT = "r" * 9 + "?" * 9 + "s" * 9 + "w" * 9


@pytest.fixture
def write(doubter, tmp_path):
    """Writes a page of four stretches: run, unknown, sit and walk."""

    def write(name="todo.html", classes=scripted.CLASSES, confidence=0.98, sources=None, **options):
        signal = scripted.create_signal(SCRIPT, confidence)
        signal[np.array([4, 22, 31]) * scripted.LENGTH] = 0.3  # Doubt, in the middle of each bout.
        windows = scripted.create_windows(signal, hop=4, **options)
        workflow.write_labelling_page(
            doubter(classes=classes), windows, 4, tmp_path / name, sources
        )
        return (tmp_path / name).as_uri()

    return write


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page):
    with page.expect_download() as download:
        press(page, "Control+s")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def labels(page):
    return [row["label"] for row in saved(page)]


def test_a_stretch_shows_its_signal_time_guess_and_example(write, page):
    page.goto(write(file="left.csv", domain="ann"))
    card = page.locator(".stretch:visible")
    assert card.locator("h2").inner_text() == "0:08.0 to 0:10.0 ann, in left.csv"
    assert "guess: run, with probability 0.90" in card.inner_text()
    assert "surest in your files" in card.locator(".example").inner_text()
    signal, example = (card.locator(".subplot").nth(i).bounding_box() for i in (0, -1))
    assert signal["width"] == pytest.approx(5 * example["width"], rel=0.01)
    assert signal["height"] == example["height"] > 20
    page.locator("#choices button").last.hover()
    assert card.locator(".example .heading").inner_text() == "walk"
    press(page, "ArrowRight")
    assert "none of its classes" in card.inner_text()


def test_keys_pick_type_skip_and_clear(write, page):
    page.goto(write())
    press(page, "Enter", "Enter")  # There is no guess to accept, so the second asks for a name.
    page.keyboard.type(" Sun  salute 1\n")
    press(page, "s", "4")
    assert labels(page) == ["run", "Sun salute 1", "", "Sun salute 1"]
    assert page.inner_text("#progress") == "3 of 4 labelled, 1 skipped. Saved."
    press(page, "Backspace", "ArrowLeft", "n")
    page.keyboard.type("WALK\n")
    assert labels(page) == ["run", "Sun salute 1", "walk", ""]


def test_the_mouse_does_as_much(write, page):
    page.goto(write())
    page.locator("#steps button").nth(1).click()
    page.locator("#choices button").nth(2).click()
    page.click("#skip")
    page.locator("#steps button").first.click()
    press(page, "Enter")
    assert labels(page) == ["run", "walk", "", ""]


def test_a_held_key_answers_once_and_a_name_that_means_none_is_refused(write, page):
    page.goto(write())
    for _ in range(3):
        page.keyboard.down("2")
    press(page, "n")
    page.keyboard.type("N/A\n")
    assert labels(page) == ["sit", "", "", ""]


def test_work_survives_a_reload_and_stays_with_its_signal(write, page):
    page.goto(write())
    press(page, "3", "n")
    page.keyboard.type("swim\n")
    page.reload()
    press(page, "4")
    assert labels(page) == ["walk", "swim", "swim", ""]
    page.goto(write("other.html", confidence=0.97))
    assert page.inner_text("#progress") == "0 of 4 labelled."


def test_a_browser_that_stores_nothing_says_so_and_still_saves(write, page):
    page.add_init_script("Storage.prototype.getItem = Storage.prototype.setItem = null")
    page.goto(write())
    press(page, "1")
    assert page.is_visible("#forgetful") and labels(page) == ["run", "", "", ""]


def test_names_stay_text_on_the_page_and_in_the_file(write, page):
    classes = ["</script><script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "=1+1"]
    file, domain = '</template><u>a,"b"\n.csv', "@<u>é"
    page.goto(write(classes=classes, file=file, domain=domain))
    assert page.locator("#choices span").all_inner_texts() == classes
    assert "</template><u>" in page.inner_text(".stretch:visible h2")
    press(page, "1", "2", "3", "n")
    page.keyboard.type('-<u>ü, "x"\n')
    assert page.locator("img, u").count() == 0 and page.locator("script").count() == 2
    rows = saved(page)
    assert [row["label"] for row in rows] == [*classes[:2], "'=1+1", '\'-<u>ü, "x"']
    assert {(row["file"], row["domain"]) for row in rows} == {(file, f"'{domain}")}


def test_examples_come_from_the_sources_where_those_have_the_class(write, page):
    page.goto(
        write(
            sources=scripted.create_windows(scripted.create_signal("rrs"), y=["run", "run", "swim"])
        )
    )
    assert "from the sources" in page.inner_text(".stretch:visible .example")
    page.locator("#choices button").nth(1).hover()
    assert "surest in your files" in page.inner_text(".stretch:visible .example")


def test_the_page_does_not_grow_with_the_recording(doubter, tmp_path):
    sizes = []
    for repeats in (10, 1000):
        windows = scripted.create_windows(
            scripted.create_signal("".join(c * repeats for c in "rsw"))
        )
        times = windows.origin
        windows.origin = Origin(times.file, times.start + 1.7e9, times.end + 1.7e9)
        workflow.write_labelling_page(doubter(), windows, 3, path := tmp_path / f"{repeats}.html")
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.05 * sizes[0] and "22:13:20 UTC\n2023-11-14" in path.read_text("utf-8")
