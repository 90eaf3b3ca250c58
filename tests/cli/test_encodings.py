"""UTF-16 and UTF-32 text reads as its UTF-8 form does, and malformed text is refused."""

import pytest

BYTE_ORDER_MARK = "\ufeff"
UTF_16 = ["utf-16-le", "utf-16-be"]
UTF_32 = ["utf-32-le", "utf-32-be"]
# UTF-16 is also recognised without a byte-order mark, if it starts with mostly ASCII.
FORMS = [(name, BYTE_ORDER_MARK) for name in UTF_16 + UTF_32] + [(name, "") for name in UTF_16]
every_form = pytest.mark.parametrize(("encoding", "mark"), FORMS)


@every_form
@pytest.mark.parametrize("name", ["price", "caf\u00e9", "\u4fa1\u683c", "\U0001f4b6\U00020000"])
def test_a_column_is_picked_by_a_name_from_any_plane(cli, encoding, mark, name):
    data = f"{mark}item;{name}\r\ntea;\u22121\u202f234,5\r\njam;4\r\n".encode(encoding)
    assert cli("reduce", "sum", f"{cli.word(data)}:{name}") == "-1230.5\n"
    assert cli("reduce", "sum", f"-:{name}", stdin=data) == "-1230.5\n"


@every_form
def test_every_character_is_accepted(cli, encoding, mark):
    """This covers controls, noncharacters, private use, tags, and a byte-order mark in the text."""
    codes = [*range(0xD800), *range(0xE000, 0x110000)]
    comment = "".join(chr(code) for code in codes if chr(code) not in "\r\n")
    text = mark + "1\n" * 40 + f"# {comment}\n2\n"
    assert cli("reduce", "sum", text.encode(encoding)) == "42\n"


@pytest.mark.parametrize("encoding", UTF_16 + UTF_32)
def test_text_that_grows_the_most_in_utf_8(cli, encoding):
    infinity = (BYTE_ORDER_MARK + "\u221e").encode(encoding)
    assert cli("reduce", "sum", infinity) == "inf\n"


@pytest.mark.parametrize("encoding", UTF_16 + UTF_32)
def test_a_byte_order_mark_alone_is_an_empty_file(cli, encoding):
    assert cli("scan", "sum", BYTE_ORDER_MARK.encode(encoding)) == ""


@every_form
def test_a_file_that_ends_within_a_character_is_refused(cli, encoding, mark):
    data = f"{mark}1\n2\n3\n# \U0001f4b6".encode(encoding)
    for lost in (1, 2, 3):
        said = cli.refusal("reduce", "sum", data[:-lost])
        assert f"is truncated: it ends within a {encoding[:6].upper()} character" in said


@every_form
@pytest.mark.parametrize("surrogates", ["\ud800", "\udc00", "\udc00\ud800"], ids=ascii)
def test_an_unpaired_surrogate_is_refused_with_its_offset(cli, encoding, mark, surrogates):
    before = f"{mark}1\n2\n3\n# ".encode(encoding)
    data = before + f"{surrogates}\n4\n".encode(encoding, "surrogatepass")
    said = cli.refusal("reduce", "sum", data)
    assert f".txt is not valid {encoding[:6].upper()}" in said and f"offset {len(before)} " in said


@pytest.mark.parametrize(("encoding", "order"), [("utf-32-le", "little"), ("utf-32-be", "big")])
def test_a_code_beyond_unicode_is_refused_with_its_offset(cli, encoding, order):
    data = f"{BYTE_ORDER_MARK}1\n".encode(encoding) + (0x110000).to_bytes(4, order)
    assert "offset 12 " in cli.refusal("reduce", "sum", data)
