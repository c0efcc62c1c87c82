"""With no model: the doubt that the states, counties and countries of a book cast on its towns."""

import re
from bisect import bisect
from collections import defaultdict

from activities.itinerary.gazetteer import OTHER_NAMES, TOWNS, Town, gazetteer

# The gazetteer has the countries and the United States' states, but not these.
_PROVINCES = {
    "Canada": "Ontario, Quebec, Nova Scotia, New Brunswick, Manitoba, Saskatchewan, Alberta, Newfoundland, "
    "British Columbia, Prince Edward Island, Yukon",
    "Australia": "New South Wales, Queensland, Tasmania, South Australia, Western Australia",
    "United States": "New England",
}
_WORDS = r"[A-Z][^\W\d]+(?: [A-Z][^\W\d]+){0,2}"
_JOINT = r",? in (?:the \w+ of )?|, (?:a|an|the) (?:[a-z]+ ){1,3}(?:in|of) |, | \("
_QUALIFIED = re.compile(
    rf"\b(?:[Ii]n|[Aa]t|to|from|of|near|for|reached|left) ({_WORDS})"
    rf"(?=({_JOINT})({_WORDS}|[A-Z](?=\.[A-Z]))(.?))"
)
_COUNTIES = {"United Kingdom": r"[A-Z][a-z]+shire(?<!New Hampshire)\b", "Ireland": r"County [A-Z][a-z]+"}
# A state or county that is named within this many characters is the setting of a mention.
NEARBY = 2_000


class Regions:
    def __init__(self, text: str) -> None:
        known = gazetteer(TOWNS)
        # Each gives the part of a town's label that must agree. Two states are more often cities.
        self._states = {name: name for name in known.states - {"New York", "Washington"}} | _by_name(
            _PROVINCES
        )
        for country, county in _COUNTIES.items():
            self._states |= dict.fromkeys(re.findall(county, text), country)
        self._regions = {name: name for name in known.countries | known.states} | self._states
        self._regions |= _by_name(OTHER_NAMES)
        pattern = rf"(?:{'|'.join(sorted(self._states))})\b"
        self._settings = [(found.start(), found[0]) for found in re.finditer(pattern, text)]
        self._qualifiers: dict[str, list[str]] = defaultdict(list)
        for name, joint, after, end in _QUALIFIED.findall(text):
            cities = [town for town in known.named(after) if town.population >= 250_000]
            # "Paris, Rome and Vienna" is a list, and "In Paris, Anna wept" has a subject.
            unknown = not cities and joint != " in " and (end != " " or len(joint) > 2)
            if known.named(name) and after != name and (after in self._regions or unknown):
                self._qualifiers[name].append(after)
        # Such as Maine, in "Belgrade, Maine": where one town has borrowed its name, others will have.
        self._borrowers = {
            region
            for name, regions in self._qualifiers.items()
            for region in regions
            if region in self._regions and not self._holds(region, known.named(name)[0])
        }

    def allow(self, name: str, town: Town, positions: list[int]) -> bool:
        """Whether the name, at these positions, can only mean this town."""
        qualifiers = self._qualifiers[name]
        if stated := [region for region in qualifiers if region in self._regions]:
            return all(self._holds(region, town) for region in stated)
        # A word that we do not know may be a county or an abbreviation, unless it is rare beside the name.
        if 5 * len(qualifiers) >= len(positions):
            return False
        for region in self._borrowers:
            rival = any(self._holds(region, other) for other in gazetteer(TOWNS).named(name))
            if (rival or region in self._states) and not self._holds(region, town):
                return False
        return 2 * sum(self._is_set_elsewhere(at, town) for at in positions) < len(positions)

    def _holds(self, region: str, town: Town) -> bool:
        return self._regions[region] in town.label.split(", ")[1:]

    def _is_set_elsewhere(self, at: int, town: Town) -> bool:
        """States and provinces are full of namesakes that are too small for the gazetteer."""
        first, last = (bisect(self._settings, (at + offset,)) for offset in (-NEARBY, NEARBY))
        return first < last and not any(self._holds(state, town) for _, state in self._settings[first:last])


def _by_name(regions: dict[str, str]) -> dict[str, str]:
    return {name: country for country, names in regions.items() for name in names.split(", ")}
