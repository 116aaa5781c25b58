import pytest
from page import open_page, use_setting


@pytest.fixture(scope="package")
def browser_page(comfy):
    """ComfyUI's page takes longer to load than most tests take to run, so they share it."""
    with open_page(comfy) as page:
        yield page


@pytest.fixture
def page(browser_page):
    """The page, in the classic renderer. None of our scripts may fail during the test."""
    use_setting(browser_page, "Comfy.VueNodes.Enabled", False)
    browser_page.errors.clear()
    yield browser_page
    assert browser_page.errors == []
