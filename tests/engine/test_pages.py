"""Knowledge in HTML, PDF and Word files is read, and a file that cannot be is named."""

import sys
from zipfile import ZipFile

import pytest
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from onlyif import DefinitionError
from onlyif.flow.pages import read_file, read_folder


def write_pdf(path, text):
    writer, stream = PdfWriter(), ContentStream(None, None)
    page = writer.add_blank_page(200, 200)
    font = DictionaryObject({NameObject("/Subtype"): NameObject("/Type1")})
    fonts = DictionaryObject({NameObject("/F1"): font})
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    stream.set_data(f"BT /F1 12 Tf ({text}) Tj ET".encode())
    page.replace_contents(stream)
    writer.write(path)


def test_html_keeps_its_title_headings_and_tables_and_drops_the_rest(tmp_path):
    html = (
        "<head><meta charset=iso-8859-1><title>Café</title><style>p {}</style></head><nav>Home</nav>"
        "<h2>Fees</h2><table><tr><td>Berth<td>Fee<tr><td>B_1<td>$4</table><script>go()</script>"
    )
    (tmp_path / "fees.html").write_bytes(html.encode("latin-1"))
    assert read_file(tmp_path / "fees.html").texts == {
        "fees": "# Café\n\n## Fees\n\n| Berth | Fee |\n| --- | --- |\n| B_1 | $4 |"
    }


def test_a_word_page_keeps_its_headings(tmp_path):
    with ZipFile(tmp_path / "pets.docx", "w") as file:
        file.writestr(
            "word/document.xml",
            '<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><w:body>'
            '<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr><w:r><w:t>Pets</w:t></w:r></w:p>'
            "<w:p><w:r><w:t>Dogs are welcome.</w:t></w:r></w:p></w:body></w:document>",
        )
    assert read_folder(tmp_path).texts == {"pets": "# Pets\n\nDogs are welcome."}


def test_two_files_with_one_name_are_both_read(tmp_path):
    (tmp_path / "terms.md").write_text("In short.")
    write_pdf(tmp_path / "terms.pdf", "At length.")
    assert read_folder(tmp_path).texts == {"terms": "In short.", "terms.pdf": "At length."}


def test_each_file_that_gives_no_page_is_named_unless_it_is_an_asset(tmp_path):
    for name in ("broken.docx", "prices.xlsx", "logo.png", "site.css", ".DS_Store", "~$open.docx"):
        (tmp_path / name).write_bytes(b"\xff")
    write_pdf(tmp_path / "scan.pdf", "")
    broken, prices, scan = read_folder(tmp_path).left_out
    assert broken.startswith("broken.docx is left out of the knowledge: it cannot be opened")
    assert prices.startswith("prices.xlsx is left out of the knowledge: its format is not read")
    assert scan.startswith("scan.pdf is left out of the knowledge: it holds no text")


def test_without_the_extra_a_page_is_named_with_what_to_install(tmp_path, monkeypatch):
    write_pdf(tmp_path / "terms.pdf", "At length.")
    monkeypatch.setitem(sys.modules, "pypdf", None)
    [why] = read_folder(tmp_path).left_out
    assert "Install onlyif[documents]" in why
    with pytest.raises(DefinitionError, match=r"terms.pdf cannot serve as knowledge.*onlyif\[documents\]"):
        read_file(tmp_path / "terms.pdf")
