"""An answer may write its sources' amounts, times, dates and links in another way, but not change them."""

import random

import pytest

from onlyif import State, Step, conversation, reply
from onlyif.engine.respond.grounding import Ungrounded, grounded
from onlyif.engine.respond.numbers import in_digits


@conversation(wording={"menu": "What else?"})
async def desk(state: State) -> Step:
    return reply("menu")


PRICES = "| Item | Nights | Price ($) |\n|--|--|--|\n| Berth | 7 | 40 |"
LINK = "https://shop.example/returns"


@pytest.mark.parametrize(
    ("source", "language", "right", "wrong"),
    [
        ("€1,200", "en", "€1.2k", "€1,200k"),
        ("$2 million", "en", "$2m", "$2"),
        ("$2,000,000 or $3", "de", "2 Millionen $", "3 Mio. $"),
        ("€1,200", "ja", "1200ユーロまで", "1200万ユーロまで"),
        ("€1,200", "zh", "一般最多一千二百欧元", "最多五千欧元"),
        ("€1,200", "ja", "万一の場合は千二百ユーロ", "1200ドル"),
        ("¥30,000", "ja", "3万円です", "3円です"),
        ("送料は1,200円です。", "ja", "送料は1,200円です。", "送料は1,300円です。"),
        ("35,000", "ko", "3만 5천원", "3만원"),
        ("送料は3万円です。", "en", "¥30,000", "¥3"),
        ("返品は三十日以内、三回まで", "en", "30 days, 3 times", "13 days"),
        ("5 kg", "zh", "5千克", "5千个"),
        ("1,500 kg", "de", "1.500 kg", "1,500 kg"),
        ("$1.250 a litre", "de", "1,25 $", "1.250 $"),
        ("$40¹", "en", "$40", "$401"),
        ("$9⁹⁹", "en", "$9.99", "$999"),
        ("$9¹³", "en", "$9", "$913"),
        ("$1,299.⁹⁹", "de", "1.299,99 $", "1.299,90 $"),
        ("9⁹⁹ €", "en", "€9.99", "$9.99"),
        ("40¹ €", "en", "€40", "€40.01"),
        ("$4.50¹²", "en", "$4.50", "$4.62"),
        ("$40[¹²](#note)", "en", "$40", "$40.12"),
        ("10¹² litres", "en", "10¹² litres", "10.12 litres"),
        ("Item     Nights     Price ($)\nBerth    7          40", "en", "$40", "$7"),
        ("Plan        Basic\nFee (€)     40\nDays        7", "en", "€40", "€7"),
        ("Prices in EUR\n\nItem      Price\nBerth     40", "en", "€40", "$40"),
        (PRICES, "en", "$40", "$7"),
        ("Prices in EUR\n\n| Item | Price |\n|--|--|\n| Berth | 40 |", "en", "€40", "$40"),
        ("| Plan | Basic |\n|--|--|\n| Fee (€) | 40 |\n| Days | 7 |", "en", "€40", "€7"),
        ("Preis: 40,- €", "en", "€40", "$40"),
        ("$10-20, or $25 - 30 days", "en", "$10 to $20", "$30"),
        ("10 to 20%", "en", "10% to 20%", "$10"),
        ("Rs. 1,50,000 for 2 hours 5 days a week", "en", "₹150,000", "₹5"),
        ("2 $40 tickets", "en", "$40", "$2"),
        ("Until 6 PM", "en", "6:00 p.m.", "6 AM"),
        ("Until 6PM", "en", "6PM", "6AM"),
        ("Until 6 PM", "ja", "午後6時まで", "午前6時まで"),
        ("Until 6 PM", "de", "18 Uhr", "06:00 Uhr"),
        ("Until 18:00", "en", "6 PM", "6 AM"),
        ("9-9pm, or 5pm", "en", "9 AM to 9 PM", "5 AM"),
        ("Until 6:30 PM", "de", "18.30 Uhr", "18.45 Uhr"),
        ("9.00 bis 18.30 Uhr", "en", "9 AM to 6:30 PM", "6:30 AM"),
        ("March 12, 2027", "de", "12.03.2027", "03.12.2027"),
        ("12 March 2027", "ja", "2027年3月12日", "2027年4月12日"),
        ("2027-03-12", "de", "am 12.3.27", "13.03.2027"),
        ("12.03.2027", "en", "March 12, 2027", "March 13, 2027"),
        (LINK, "ja", f"詳しくは{LINK}をご覧ください。", f"詳しくは{LINK}2をご覧ください。"),
        (LINK, "zh", f"请访问{LINK}。谢谢", "请访问https://商店.example/returns。"),
        (f"詳しくは{LINK}をご覧ください。", "en", f"See {LINK}.", "See https://shop.example/ret."),
        (f"{LINK}/a1", "en", f"{LINK}/a1", f"{LINK}/a2"),
    ],
)
def test_the_same_value_passes_and_another_does_not(source, language, right, wrong):
    assert grounded(right, {}, source, desk, language) == right
    with pytest.raises(Ungrounded):
        grounded(wrong, {}, source, desk, language)


def test_the_customers_numbers_are_read_in_their_language():
    assert grounded("1.200 € sind zu viel", {}, "", desk, "de", message="Gehen 1.200 €?")


def test_a_number_in_chinese_characters_keeps_its_value():
    def spelled(number):
        figures = zip(f"{number:04}", ["千", "百", "十", ""], strict=True)
        return "".join("〇一二三四五六七八九"[int(one)] + power for one, power in figures if one != "0")

    chance = random.Random(1)
    for _ in range(200):
        high, low = chance.randrange(1, 10_000), chance.randrange(10_000)
        assert in_digits(f"{spelled(high)}万{spelled(low)}円") == f"{high * 10_000 + low}円"
