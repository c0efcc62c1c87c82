"""Knowledge in HTML, PDF and Word files is read, and a file that cannot be is named."""

import sys
from zipfile import ZipFile

import pytest
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from onlyif import DefinitionError
from onlyif.flow.pages import read_file, read_folder


def write_pdf(path, text, in_a_form=False):
    writer, stream = PdfWriter(), ContentStream(None, None)
    page = writer.add_blank_page(200, 200)
    font = DictionaryObject({NameObject("/Subtype"): NameObject("/Type1")})
    font[NameObject("/BaseFont")] = NameObject("/Helvetica")
    fonts = DictionaryObject({NameObject("/F1"): font})
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    shown = text if "Tj" in text else f"({text}) Tj"
    stream.set_data(f"BT /F1 12 Tf {shown} ET".encode())
    if in_a_form:
        form, stream = stream.flate_encode(), ContentStream(None, None)
        form[NameObject("/Subtype")] = NameObject("/Form")
        form[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        page["/Resources"][NameObject("/XObject")] = DictionaryObject({NameObject("/X1"): form})
        stream.set_data(b"/X1 Do")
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
    assert "Run `pip install 'onlyif[documents]'`" in why
    with pytest.raises(DefinitionError, match=r"terms.pdf cannot serve as knowledge.*onlyif\[documents\]"):
        read_file(tmp_path / "terms.pdf")


def html_page(folder, html):
    (folder / "page.html").write_text(f"<meta charset=utf-8>{html}", encoding="utf-8")
    return read_file(folder / "page.html").texts["page"]


def word_page(folder, body, styles=""):
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    with ZipFile(folder / "page.docx", "w") as file:
        file.writestr("word/document.xml", f"<w:document {namespace}><w:body>{body}</w:body></w:document>")
        file.writestr("word/styles.xml", f"<w:styles {namespace}>{styles}</w:styles>")
    return read_file(folder / "page.docx").texts["page"]


def run(text, settings=""):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t>{text}</w:t></w:r>"


@pytest.mark.parametrize(
    ("html", "read"),
    [
        ("$19<sup>99</sup>", "$19.99"),
        ("<sup>$</sup><span>19</span><sup>99</sup>", "$19.99"),
        ("$19.<sup>99</sup> or $18<sup>.99</sup>", "$19.99 or $18.99"),
        ("1.299<sup>99</sup> €", "1.299,99 €"),
        ("$19<span style='vertical-align: super'>99</span>", "$19.99"),
        ("$40<sup>1</sup> or $4.50<sup>12</sup>", "$40^1 or $4.50^12"),
        ("<p>$40<sup>12</sup><p><sup>12</sup> Weekdays", "$40^12\n\n^12 Weekdays"),
        ("$40<sup><a href='#n'>12</a></sup>", "$40^[12](#n)"),
        ("10<sup>12</sup> m<sup>2</sup> of H<sub>2</sub>O, 1<sup>st</sup>", "10^12 m^2 of H2O, 1st"),
        ("<sup>4</sup>15 boats", "^4 15 boats"),
        ("$40<br><sup>12</sup> Weekdays", "$40  \n^12 Weekdays"),
        ("$40<span class=note>1</span> or $30<a href='#n'>2</a>", "$40^1 or $30^[2](#n)"),
        (
            "<span class=whole>$19</span><span class=cents>99</span> or $18<small>50</small>",
            "$19.99 or $18.50",
        ),
        ("$40<span style='position: relative; top: -4px'>1</span>", "$40^1"),
        ("<span class=fee>$40</span><span class=term>30 days</span>", "$40 30 days"),
        (
            "<span class=c1>$1</span><span class=c1>00</span> or $2<span style='color:red'>50</span>",
            "$100 or $250",
        ),
    ],
)
def test_raised_digits_do_not_join_a_number(tmp_path, html, read):
    assert html_page(tmp_path, html) == read


def test_the_tenth_of_a_run_of_footnotes_is_not_taken_for_cents(tmp_path):
    html = "".join(f"<p>$40<sup>{mark}</sup>" for mark in (*range(1, 11), 99))
    assert html_page(tmp_path, html).split()[-2:] == ["$40^10", "$40.99"]


@pytest.mark.parametrize("in_a_form", [False, True])
@pytest.mark.parametrize(
    ("shown", "read"),
    [
        ("($40) Tj /F1 8 Tf 5 Ts (1) Tj /F1 12 Tf 0 Ts ( a night) Tj", "$40^1 a night"),
        ("($40) Tj 4 Ts (1) Tj 0 Ts ( a night) Tj", "$40^1 a night"),
        ("($40) Tj /F1 8 Tf 1 4 Td (1) Tj", "$40^1"),
        ("($19) Tj .6 0 0 .6 1 4 Tm (9) Tj .6 0 0 .6 2 4 Tm (9) Tj", "$19.99"),
        ("($19) Tj /F1 7 Tf (99) Tj", "$19.99"),
        ("4 Ts (4) Tj 0 Ts (15 boats) Tj", "^4 15 boats"),
        ("($40) Tj 4 Ts (12) Tj 0 -20 Td (12) Tj 0 Ts ( Members) Tj", "$40^12\n^12 Members"),
        ("($4) Tj /F1 12 Tf 1 .1 Td (0 & <more>) Tj", "$40 & <more>"),
        ("($40) Tj /F1 8 Tf 0 -20 Td (14 days) Tj", "$40\n14 days"),
        ("(H) Tj /F1 8 Tf -3 Ts (2) Tj /F1 12 Tf 0 Ts (O) Tj", "H2O"),
    ],
)
def test_raised_digits_in_a_pdf_do_not_join_a_number(tmp_path, shown, read, in_a_form):
    write_pdf(tmp_path / "fees.pdf", shown, in_a_form)
    assert read_file(tmp_path / "fees.pdf").texts["fees"] == read


@pytest.mark.parametrize("raised", ['<w:position w:val="6"/>', '<w:rStyle w:val="Mark"/>'])
def test_digits_that_word_raises_by_position_or_by_style_do_not_join_a_number(tmp_path, raised):
    settings = '<w:rPr><w:vertAlign w:val="superscript"/></w:rPr>'
    style = f'<w:style w:type="character" w:styleId="Mark">{settings}</w:style>'
    assert word_page(tmp_path, f"<w:p>{run('$40')}{run('1', raised)}</w:p>", style) == "$40^1"


def test_hidden_html_is_dropped(tmp_path):
    html = (
        "<p hidden>Draft<p style='color:red; DISPLAY : none !important'>Old<p style='visibility:hidden'>Ours"
        "<p hidden=until-found>Folded<p style='display:block'>Shown"
    )
    assert html_page(tmp_path, html) == "Folded\n\nShown"


def test_hidden_word_text_is_dropped_and_a_footnotes_mark_stays_apart(tmp_path):
    styles = (
        '<w:style w:type="paragraph" w:styleId="Note"><w:rPr><w:vanish/></w:rPr></w:style>'
        '<w:style w:type="paragraph" w:styleId="Aside"><w:basedOn w:val="Note"/></w:style>'
    )
    price = run("$30") + run("Ours", "<w:vanish/>") + run("1", '<w:vertAlign w:val="superscript"/>')
    aside = '<w:pPr><w:pStyle w:val="Aside"/></w:pPr>' + run("Ours") + run("Shown", '<w:vanish w:val="0"/>')
    assert word_page(tmp_path, f"<w:p>{price}</w:p><w:p>{aside}</w:p>", styles) == "$30^1\n\nShown"


def test_a_merged_html_cell_is_repeated_wherever_it_reaches(tmp_path):
    html = (
        "<table><tr><th>Zone<th>Size<th>Fee<tr><td rowspan=2>EU<td>S|M<td rowspan=2>$5<tr><td>L"
        "<tr><td colspan=2>UK<td rowspan=x>$7<tr><td colspan=999>Ask</table>"
    )
    rows = ["| EU | S¦M | $5 |", "| EU | L | $5 |", "| UK | UK | $7 |", "| Ask | Ask | Ask |"]
    assert html_page(tmp_path, html).splitlines()[2:] == rows


def test_a_word_table_keeps_its_columns(tmp_path):
    def cell(text, settings=""):
        return f"<w:tc><w:tcPr>{settings}</w:tcPr><w:p>{run(text)}</w:p></w:tc>"

    rows = [
        cell("Zone") + cell("Fee"),
        cell("EU", '<w:vMerge w:val="restart"/>') + cell("$5"),
        cell("", "<w:vMerge/>") + cell("$9"),
        '<w:trPr><w:gridBefore w:val="1"/></w:trPr>' + cell("$2"),
    ]
    table = "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in rows) + "</w:tbl>"
    assert word_page(tmp_path, table).splitlines()[2:] == ["| EU | $5 |", "| EU | $9 |", "|  | $2 |"]


def pdf_page(folder, *rows):
    """Each row says how far from the left each of its texts begins."""
    shown = [
        f"1 0 0 1 {left} {180 - 20 * number} Tm ({text}) Tj ET BT /F1 12 Tf"
        for number, row in enumerate(rows)
        for left, text in row.items()
    ]
    write_pdf(folder / "page.pdf", " ".join(shown))
    return read_file(folder / "page.pdf").texts["page"].splitlines()


def test_a_price_in_a_pdf_stays_in_its_column_beside_an_empty_cell(tmp_path):
    head = {0: "Berth size", 100: "Summer", 200: "Winter"}
    small, large = {0: "Up to 8 m", 100: "5", 200: "600"}, {0: "Up to 12 m", 200: "$45"}
    assert pdf_page(tmp_path, {0: "Our fees are these."}, head, small, large) == [
        "Our fees are these.",
        "| Berth size | Summer | Winter |",
        "| --- | --- | --- |",
        "| Up to 8 m | 5 | 600 |",
        "| Up to 12 m |  | $45 |",
    ]


def test_a_pdf_table_whose_columns_are_in_doubt_keeps_its_spacing(tmp_path):
    head, row = pdf_page(tmp_path, {0: "Berth", 100: "May", 300: "June"}, {0: "Small", 200: "$45"})
    assert head.index("May") < row.index("$45") < head.index("June")


def test_a_list_in_a_pdf_is_no_table(tmp_path):
    items = {0: "1.", 60: "Moor."}, {0: "2.", 60: "Pay."}
    assert pdf_page(tmp_path, *items) == ["1. Moor.", "2. Pay."]
