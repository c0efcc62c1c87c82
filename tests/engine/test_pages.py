"""Knowledge in HTML, PDF and Word files is read, and a file that cannot be is named."""

import sys
from zipfile import ZipFile

import pytest
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, ContentStream, DictionaryObject, NameObject, NumberObject

from onlyif import DefinitionError
from onlyif.engine.passages import passages, sections
from onlyif.flow.pages import read_file, read_folder


def write_pdf(path, *pages, in_a_form=False, letters=""):
    """The `letters` take the places of A, B, C and so on."""
    writer = PdfWriter()
    font = DictionaryObject({NameObject("/Subtype"): NameObject("/Type1")})
    font[NameObject("/BaseFont")] = NameObject("/Helvetica")
    names = [NameObject(f"/uni{ord(letter):04X}") for letter in letters]
    differences = ArrayObject([NumberObject(ord("A")), *names])
    font[NameObject("/Encoding")] = DictionaryObject({NameObject("/Differences"): differences})
    fonts = DictionaryObject({NameObject("/F1"): font})
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), ContentStream(None, None)
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        shown = text if "Tj" in text else f"({text}) Tj"
        stream.set_data(f"BT /F1 12 Tf {shown} ET".encode())
        if in_a_form:
            form, stream = stream.flate_encode(), ContentStream(None, None)
            form[NameObject("/Subtype")] = NameObject("/Form")
            form[NameObject("/BBox")] = page.mediabox
            form[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
            forms = DictionaryObject({NameObject("/X1"): writer._add_object(form)})
            page["/Resources"][NameObject("/XObject")] = forms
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
    for module in ("onlyif.flow.pdf", "onlyif.flow.pdf.characters"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    monkeypatch.setitem(sys.modules, "pdfminer.converter", None)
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
        ("$19<sup>99</sup>", "$19⁹⁹"),
        ("<sup>$</sup><span>19</span><sup>99</sup>", "$19⁹⁹"),
        ("$19.<sup>99</sup> or $18<sup>.99</sup>", "$19.⁹⁹ or $18.99"),
        ("1.299<sup>99</sup> €", "1.299⁹⁹ €"),
        ("$19<span style='vertical-align: super'>99</span>", "$19⁹⁹"),
        ("$40<sup>1,2</sup> or $4.50<sup>12</sup>", "$40¹,² or $4.50¹²"),
        ("$19<sup>99</sup><sup>1</sup>", "$19⁹⁹ ¹"),
        ("<p>$9<sup>13</sup><ol start=13><li>Per day</ol>", "$9¹³\n\n13. Per day"),
        ("$40<sup><a href='#n'>12</a></sup>", "$40[¹²](#n)"),
        ("$40<a href='#n'><sup>12</sup></a>", "$40[¹²](#n)"),
        ("10<sup>-12</sup> m<sup>2</sup> of H<sub>2</sub>O, 1<sup>st</sup>", "10⁻¹² m² of H₂O, 1st"),
        ("<sup>4</sup>15 boats", "⁴ 15 boats"),
        ("<sup>Power costs $5</sup>", "Power costs $5"),
        ("$40<span class=note>1</span> or $30<a href='#n'>2</a>", "$40¹ or $30[²](#n)"),
        ("<span class=whole>$19</span><span class=cents>99</span> or $18<small>50</small>", "$19⁹⁹ or $18⁵⁰"),
        ("$40<span style='position: relative; top: -4px'>1</span>", "$40¹"),
        ("<span class=fee>$40</span><span class=term>30 days</span>", "$40 30 days"),
        (
            "<span class=c1>$1</span><span class=c1>00</span> or $2<span style='color:red'>50</span>",
            "$100 or $250",
        ),
    ],
)
def test_raised_digits_do_not_join_a_number(tmp_path, html, read):
    assert html_page(tmp_path, html) == read


@pytest.mark.parametrize(
    "struck",
    [
        "<s>$50</s>",
        "<strike>$50</strike>",
        "<span style='text-decoration: line-through'>$50</span>",
        "<s style='color: red; text-decoration-line: underline line-through'>$50</s>",
    ],
)
def test_a_price_that_is_struck_out_keeps_its_mark(tmp_path, struck):
    assert html_page(tmp_path, f"{struck} $30") == "~~$50~~ $30"


def test_a_row_that_is_struck_out_keeps_its_cells(tmp_path):
    html = "<table><tr><th>Boat<th>Fee<tr style='text-decoration:line-through'><td>Big<td>$9<sup>99</sup>"
    assert html_page(tmp_path, html).splitlines()[-1] == "| ~~Big~~ | ~~$9⁹⁹~~ |"


@pytest.mark.parametrize("in_a_form", [False, True])
@pytest.mark.parametrize(
    ("shown", "read"),
    [
        ("($40) Tj /F1 8 Tf 5 Ts (1) Tj /F1 12 Tf 0 Ts ( a night) Tj", "$40¹ a night"),
        ("($40) Tj 4 Ts (1) Tj 0 Ts ( a night) Tj", "$40¹ a night"),
        ("($40) Tj /F1 8 Tf 20 4 Td (1) Tj", "$40¹"),
        ("($19) Tj .6 0 0 .6 20 4 Tm (9) Tj .6 0 0 .6 24 4 Tm (9) Tj", "$19⁹⁹"),
        ("($19) Tj /F1 7 Tf (99) Tj", "$19₉₉"),
        ("4 Ts (4) Tj 0 Ts (15 boats) Tj", "⁴ 15 boats"),
        ("($40) Tj 4 Ts (12) Tj 0 -20 Td (12) Tj 0 Ts ( Members) Tj", "$40¹²\n¹² Members"),
        ("($4) Tj /F1 12 Tf 13.4 .1 Td (0 & <more>) Tj", "$40 & <more>"),
        ("($40) Tj /F1 8 Tf 0 -20 Td (14 days) Tj", "$40\n14 days"),
        ("(H) Tj /F1 8 Tf -3 Ts (2) Tj /F1 12 Tf 0 Ts (O) Tj", "H₂O"),
        ("/F1 24 Tf (Fee: ) Tj /F1 12 Tf ($40 a night) Tj", "Fee: $40 a night"),
        ("3 Tc ($40 a night) Tj", "$40 a night"),
        ("-1 0 0 -1 0 0 Tm /F1 -12 Tf ($40 a night) Tj", "$40 a night"),
        ("($40) Tj .3 0 Td ($40) Tj", "$40"),
        ("0 1 -1 0 50 0 Tm ($40) Tj 4 Ts (1) Tj 0 Ts 0 -14 Td (a night) Tj", "$40¹\na night"),
    ],
)
def test_raised_digits_in_a_pdf_do_not_join_a_number(tmp_path, shown, read, in_a_form):
    write_pdf(tmp_path / "fees.pdf", shown, in_a_form=in_a_form)
    assert read_file(tmp_path / "fees.pdf").texts["fees"] == read


@pytest.mark.parametrize("raised", ['<w:position w:val="6"/>', '<w:rStyle w:val="Mark"/>'])
def test_digits_that_word_raises_by_position_or_by_style_do_not_join_a_number(tmp_path, raised):
    settings = '<w:rPr><w:vertAlign w:val="superscript"/></w:rPr>'
    style = f'<w:style w:type="character" w:styleId="Mark">{settings}</w:style>'
    assert word_page(tmp_path, f"<w:p>{run('$40')}{run('1', raised)}</w:p>", style) == "$40¹"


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
    assert word_page(tmp_path, f"<w:p>{price}</w:p><w:p>{aside}</w:p>", styles) == "$30¹\n\nShown"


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


def drawn(*rows):
    """Each row says how far from the left each of its texts begins."""
    return " ".join(
        f"1 0 0 1 {left} {780 - 18 * number} Tm ({text}) Tj"
        for number, row in enumerate(rows)
        for left, text in row.items()
    )


def pdf_text(folder, *pages):
    write_pdf(folder / "page.pdf", *pages)
    return read_file(folder / "page.pdf").texts["page"]


def column_of(word, text):
    [column] = {line.index(word) for line in text.splitlines() if word in line}
    return column


HEAD = {0: "Boat", 100: "Day", 200: "Week", 300: "Month"}


def test_a_footnotes_mark_in_a_pdf_table_moves_no_price(tmp_path):
    mark = " /F1 7 Tf 1 0 0 1 120 766 Tm (1) Tj"
    text = pdf_text(tmp_path, drawn(HEAD, {0: "Small", 100: "$10", 300: "$200"}) + mark)
    assert column_of("$10¹", text) == column_of("Day", text)
    assert column_of("$200", text) == column_of("Month", text)


def test_a_pdf_table_keeps_a_column_that_is_empty_on_its_second_page(tmp_path):
    text = pdf_text(tmp_path, drawn(HEAD, {0: "A", 100: "$1"}), drawn({0: "D", 200: "$20"}, {300: "$31"}))
    assert column_of("$20", text) == column_of("Week", text)
    assert column_of("$31", text) == column_of("Month", text)


def test_a_long_name_in_small_print_pushes_no_price_aside(tmp_path):
    small = " /F1 6 Tf 1 0 0 1 0 760 Tm (A little sailing skiff with its tiller) Tj 100 0 Td ($10) Tj"
    text = pdf_text(tmp_path, drawn(HEAD) + small)
    assert column_of("$10", text) == column_of("Day", text)


def test_a_price_that_is_set_to_the_right_ends_where_its_heading_does(tmp_path):
    text = pdf_text(tmp_path, drawn({0: "Boat", 100: "1000 to 2000"}, {0: "Small", 156.7: "$9"}))
    head, row = text.splitlines()
    assert len(row) == len(head)


def test_hebrew_in_a_pdf_is_read_from_the_right_and_its_price_from_the_left(tmp_path):
    write_pdf(tmp_path / "fees.pdf", "$19.50 DCBA", letters="מחיר")
    assert read_file(tmp_path / "fees.pdf").texts["fees"] == "מחיר $19.50"


# "Was $50 now $30" in 12-point Helvetica: the old price runs from 27.3 to 47.4.
@pytest.mark.parametrize(
    ("shape", "read"),
    [
        ("27 3.5 m 47.5 3.5 l S", "Was ~~$50~~ now $30"),
        ("27 3 20.5 0.7 re f", "Was ~~$50~~ now $30"),
        ("27 3 m 47.5 3 l 27 5 m 47.5 5 l S", "Was ~~$50~~ now $30"),
        ("0 3.5 m 24 3.5 l 24 3.5 m 47.5 3.5 l S", "~~Was $50~~ now $30"),
        ("-15 3.5 m 300 3.5 l S", "~~Was $50 now $30~~"),
        # An underline, a highlight, and the line above it.
        ("27 -1.5 m 47.5 -1.5 l S", "Was $50 now $30"),
        ("27 -3 20.5 14 re f", "Was $50 now $30"),
        ("27 11 m 47.5 11 l S", "Was $50 now $30"),
    ],
)
@pytest.mark.parametrize("turn", ["1 0 0 1", "0 1 -1 0"])
@pytest.mark.parametrize("in_a_form", [False, True])
def test_a_line_through_a_pdfs_price_marks_it_as_struck_out(tmp_path, shape, read, turn, in_a_form):
    shown = f"ET {turn} 100 100 cm BT (Was $50 now $30) Tj ET {shape} BT"
    write_pdf(tmp_path / "fees.pdf", shown, in_a_form=in_a_form)
    assert read_file(tmp_path / "fees.pdf").texts["fees"] == read


@pytest.mark.parametrize(
    ("annotation", "read"),
    [
        ({"/QuadPoints": [27, 10, 47.5, 10, 27, -3, 47.5, -3]}, "Was ~~$50~~ now $30"),
        ({"/QuadPoints": [27, -3, 47.5, -3, 47.5, 10, 27, 10], "/F": 4}, "Was ~~$50~~ now $30"),
        (
            {"/QuadPoints": [0, 10, 24, 10, 0, -3, 24, -3, 75, 10, 96, 10, 75, -3, 96, -3]},
            "~~Was~~ $50 now ~~$30~~",
        ),
        ({"/QuadPoints": [27, 10, 47.5, 10, 27, -3, 47.5, -3], "/F": 2}, "Was $50 now $30"),
        ({"/QuadPoints": [27, 10, 47.5, 10, 27, -3, 47.5, -3], "/Subtype": "/Highlight"}, "Was $50 now $30"),
        ({"/QuadPoints": [27, 10]}, "Was $50 now $30"),
        ({}, "Was $50 now $30"),
    ],
)
@pytest.mark.parametrize("rotation", [0, 90, 180])
def test_a_strike_that_was_added_in_a_pdf_viewer_is_seen(tmp_path, annotation, read, rotation):
    write_pdf(tmp_path / "fees.pdf", "Was $50 now $30")
    writer = PdfWriter(clone_from=tmp_path / "fees.pdf")
    writer.add_annotation(writer.pages[0].rotate(rotation), {"/Subtype": "/StrikeOut"} | annotation)
    writer.write(tmp_path / "fees.pdf")
    assert read_file(tmp_path / "fees.pdf").texts["fees"] == read


@pytest.mark.parametrize(("right", "read"), [(20, "~~$50~~"), (300, "$50")])
def test_a_line_behind_a_pdfs_text_strikes_it_out_only_if_it_ends_with_it(tmp_path, right, read):
    assert pdf_text(tmp_path, f"ET 0 3.5 m {right} 3.5 l S BT ($50) Tj") == read


@pytest.mark.parametrize("size", [18, 24, 48])
def test_the_spaces_around_a_large_price_in_a_pdf_are_kept(tmp_path, size):
    shown = f"(Now ) Tj /F1 {size} Tf ($40) Tj /F1 12 Tf ( 30 days) Tj"
    assert pdf_text(tmp_path, shown) == "Now $40 30 days"


def test_each_cell_of_a_struck_row_in_a_pdf_has_its_own_mark_and_keeps_its_column(tmp_path):
    text = pdf_text(tmp_path, drawn(HEAD, {0: "Small", 200: "$10"}) + " ET 0 765.5 m 220 765.5 l S BT")
    assert text.splitlines()[1].split() == ["~~Small~~", "~~$10~~"]
    assert column_of("~~$10", text) == column_of("Week", text)


@pytest.mark.parametrize(
    "lines", ["0 3.5 m 20 3.5 l 20 6 m 28 6 l", "0 3.5 m 20 3.5 l 20 3.5 m 28 3.5 l", "0 3.5 m 28 3.5 l"]
)
def test_a_struck_price_in_a_pdf_keeps_its_raised_cents(tmp_path, lines):
    assert pdf_text(tmp_path, f"($19) Tj /F1 7 Tf 4 Ts (99) Tj ET {lines} S BT") == "~~$19⁹⁹~~"


@pytest.mark.parametrize("lines", ["0 -1.5 m 18 -1.5 l 18 -1.5 m 22.5 -1.5 l", "0 -1.5 m 22.5 -1.5 l"])
def test_an_underline_in_a_pdf_does_not_strike_out_a_lowered_digit(tmp_path, lines):
    assert pdf_text(tmp_path, f"(CO) Tj /F1 8 Tf -4 Ts (2) Tj ET {lines} S BT") == "CO₂"


@pytest.mark.parametrize("scale", [0.5, 5, 20])
def test_a_strike_in_a_pdf_is_seen_at_any_size(tmp_path, scale):
    assert pdf_text(tmp_path, f"ET {scale} 0 0 {scale} 0 0 cm BT ($50) Tj ET 0 3 20 0.8 re f BT") == "~~$50~~"


def test_a_pdf_with_a_password_is_named(tmp_path):
    write_pdf(tmp_path / "fees.pdf", "$40")
    writer = PdfWriter(clone_from=tmp_path / "fees.pdf")
    writer.encrypt("secret")
    writer.write(tmp_path / "fees.pdf")
    [why] = read_folder(tmp_path).left_out
    assert "it cannot be opened (PDFPasswordIncorrect)" in why


def test_small_lines_beside_a_large_one_are_not_mixed(tmp_path):
    shown = "/F1 40 Tf (Fees) Tj /F1 8 Tf 200 10 Td ($12 a day) Tj 0 -10 Td ($70 a week) Tj"
    text = pdf_text(tmp_path, shown)
    assert [line.split() for line in text.splitlines()] == [["$12", "a", "day"], ["Fees", "$70", "a", "week"]]


def test_each_passage_of_a_long_pdf_table_has_its_own_headings_above_its_prices(tmp_path):
    boats = [{0: f"Boat {number}", 200: "$70"} for number in range(30)]
    cars = [{0: f"Car {number}", 300: "$15"} for number in range(30)]
    footer = [{}, {}, {0: "The marina", 300: "Page 1"}]
    text = pdf_text(
        tmp_path,
        drawn({100: "Day", 200: "Week"}, *boats, *footer),
        drawn(*boats),
        drawn({0: "Parking"}, {200: "Hour", 300: "Night"}, *cars),
    )

    [(_, body)] = sections(text)
    parts = list(passages(body, 500))

    assert len(parts) > 5
    for part in parts:
        if "$70" in part:
            assert column_of("$70", part) == column_of("Week", part)
        if "$15" in part:
            assert column_of("$15", part) == column_of("Night", part)
        if "Car 29" in part:
            assert "Week" not in part
