"""What a draft must be, how evidence is classified, and what may be published."""

import hashlib
import json
from collections.abc import Iterator

from rules.itinerary.records import (
    MAX_LEFT_OUT,
    MAX_NOTE,
    MAX_STOPS,
    MIN_STOPS,
    Context,
    Draft,
    Evidence,
    Finding,
    Level,
    Method,
    Published,
    Reason,
    Route,
    Stop,
    Work,
)
from rules.itinerary.text import flatten, fold

# Routes are cached under this. Change it with any rule here, or in the evidence sources.
POLICY = "4"

ABOUT: dict[Method, str] = {
    "pipeline": "A model read the book, chose these stops and wrote their notes. "
    "Code checked the quotations.",
    "one_shot": "A model read the book, and chose these stops and wrote their notes in one call. "
    "Code checked the quotations.",
    "counted": "No model was used, so these are only towns named in the book, roughly in its order. "
    "Nothing checked that the story goes there.",
}


def method_of(context: Context, has_model: bool) -> Method:
    return "counted" if context.runtime == "pipeline" and not has_model else context.runtime


def key_of(work: Work, method: Method) -> str:
    """Everything of a caller's that can shape a route is in its key, so one caller cannot shape another's."""
    return hashlib.sha256(json.dumps([work.model_dump(), POLICY, method]).encode()).hexdigest()[:32]


def count_faults(draft: Draft) -> Iterator[str]:
    if not MIN_STOPS <= len(draft.stops) <= MAX_STOPS:
        yield f"stop_count: a route needs {MIN_STOPS} to {MAX_STOPS} stops, and this has {len(draft.stops)}"


def form_faults(stop: Stop) -> Iterator[str]:
    """What is wrong with a stop that can be seen without the book."""
    if abs(stop.latitude) > 90 or abs(stop.longitude) > 180:
        yield "bad_coordinates: latitude runs from -90 to 90, and longitude from -180 to 180"
    if not 0 < len(flatten(stop.note)) <= MAX_NOTE:
        yield f"note_length: say what happens there, in at most {MAX_NOTE} characters"


def level_of(evidence: list[Evidence]) -> Level | None:
    found = {(piece.supports, piece.level) for piece in evidence}
    if ("quotation", "verified") not in found:
        return None
    if ("location", "verified") in found:
        return "verified"
    return "corroborated" if ("location", "corroborated") in found else None


def project(work: Work, method: Method, findings: list[Finding], candidates: dict[str, Reason]) -> Route:
    """Classify each stop's evidence, and list every finding and candidate that is not on the route."""
    located = [
        Published(**dict(finding), level="named" if method == "counted" else level)
        for finding in findings
        if (level := level_of(finding.evidence))
    ]
    with_a_stop = {stop.country for stop in located if stop.country and stop.kind != "country"}
    covered = [one.place for one in findings if one.kind == "country" and one.country in with_a_stop]
    stops = [stop for stop in located if stop.place not in covered]

    reasons: dict[str, Reason] = {
        one.place: "has_a_stop" if one.place in covered else "not_located" for one in findings
    }
    reasons |= {name: reason for name, reason in candidates.items() if name not in reasons}
    on_route = {fold(stop.place) for stop in stops}
    left_out = [name for name in reasons if fold(name) not in on_route]
    credits = (f"{e.source}. {e.rights}. Licence: {e.licence}." for stop in stops for e in stop.evidence)
    return Route(
        key=key_of(work, method),
        work=work,
        policy=POLICY,
        method=method,
        about=ABOUT[method],
        stops=stops,
        left_out=left_out[:MAX_LEFT_OUT],
        more_left_out=len(left_out[MAX_LEFT_OUT:]),
        why_left_out={name: reasons[name] for name in left_out[:MAX_LEFT_OUT]},
        credits=list(dict.fromkeys(credits)),
    )


def tally(route: Route) -> str:
    """As in "8 stops, 5 verified"."""
    if route.method == "counted":
        return f"{len(route.stops)} towns named in the book"
    return f"{len(route.stops)} stops, {sum(stop.level == 'verified' for stop in route.stops)} verified"


def shortfalls(route: Route) -> list[str]:
    """The rule for publishing. The templates that draft a route state it too."""
    located, faults = [stop for stop in route.stops if level_of(stop.evidence)], []
    places = len({fold(stop.place) for stop in located})
    proposed = len(route.stops) + len(route.left_out_as("not_located"))
    if places < MIN_STOPS:
        faults.append(f"too_few_places: a route needs {MIN_STOPS} places that are certain, and has {places}")
    if 2 * len(located) < proposed:
        faults.append(f"too_few_located: {len(located)} of {proposed} stops are located, and half must be")
    if located and not any(level_of(stop.evidence) == "verified" for stop in located):
        faults.append("none_verified: GeoNames must locate at least one stop")
    return faults


def publishable(route: Route) -> bool:
    return not shortfalls(route)
