import pytest
from page import close_tabs, open_page, use_setting


@pytest.fixture(scope="package")
def browser_page(comfy):
    """ComfyUI's page takes longer to load than most tests take to run, so they share it."""
    with open_page(comfy) as page:
        yield page


@pytest.fixture
def page(browser_page):
    """The page with one empty tab, in the classic renderer. None of our scripts may fail during the test."""
    close_tabs(browser_page)
    use_setting(browser_page, "Comfy.VueNodes.Enabled", False)
    browser_page.errors.clear()
    yield browser_page
    assert browser_page.errors == []


@pytest.fixture(params=["classic", "nodes-2.0"])
def renderer(page, request):
    use_setting(page, "Comfy.VueNodes.Enabled", request.param == "nodes-2.0")
    return request.param
