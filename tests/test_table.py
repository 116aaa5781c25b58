import pytest

from anygamerenderer.table import format_table


def test_the_last_alignment_serves_the_remaining_columns():
    rows = [("name", "a", "total"), ("x", "100", "7")]
    assert format_table(rows) == "name  a    total\nx     100  7"
    assert format_table(rows, "<>") == "name    a  total\nx     100      7"
    assert format_table(rows, "><>") == "name  a    total\n   x  100      7"


def test_wide_characters_and_combining_marks_keep_the_columns_in_line():
    rows = [("騎士", "1"), ("cafe\u0301", "2"), ("knight", "3")]
    assert format_table(rows).splitlines() == ["騎士    1", "cafe\u0301    2", "knight  3"]


def test_users_text_stays_text():
    markup = "[red]{0}[/red] :smile: <b>%s</b> C:\\new " + "long " * 50
    assert format_table([(markup, "1")]) == f"{markup}  1"
    assert format_table([("a\nb\x1b[2J", "1")]) == r"a\nb\x1b[2J  1"
    assert format_table([("\x9b\ud83d \udcff", "1")]) == r"\x9b\ud83d \udcff  1"


def test_no_rows_are_no_text_and_uneven_rows_are_refused():
    assert format_table([]) == ""
    with pytest.raises(ValueError, match="shorter"):
        format_table([("a", "b"), ("c",)])
