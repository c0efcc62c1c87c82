"""A route as JSON, as GeoJSON, and as a map page that needs no script and no network."""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from activities.itinerary.markers import MARKER, Layout
from activities.itinerary.view import WIDTH, View, land, leg
from rules.itinerary.policy import tally
from rules.itinerary.records import Reason, Route

# Markers are laid out once for each kind of screen, at about the width in pixels that it gives the map.
SCREENS = {"wide": 940, "medium": 600, "narrow": 340}
REASONS: dict[Reason, str] = {
    "not_located": "No source could locate",
    "misquoted": "No quotation was found for",
    "not_in_the_text": "Not found under this name",
    "has_a_stop": "Another stop lies in",
    "not_chosen": "Not chosen as stops",
}


def files_of(route: Route) -> list[tuple[str, str, str]]:
    """Each file's name, media type and text."""
    return [
        ("route.json", "application/json", route.model_dump_json(indent=2)),
        ("route.geojson", "application/geo+json", json.dumps(geojson(route), ensure_ascii=False, indent=2)),
        ("map.html", "text/html", page(route)),
    ]


def geojson(route: Route) -> dict[str, Any]:
    def feature(kind: str, coordinates: Any, properties: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "Feature",
            "geometry": {"type": kind, "coordinates": coordinates},
            "properties": properties,
        }

    features = [
        feature("Point", [stop.longitude, stop.latitude], {"order": n, **stop.model_dump(mode="json")})
        for n, stop in enumerate(route.stops, 1)
    ]
    lines = [line for a, b in pairwise(route.stops) for line in leg(a, b)]
    features.append(feature("MultiLineString", lines, {"title": route.work.label}))
    return {"type": "FeatureCollection", "about": route.about, "credits": route.credits, "features": features}


def figures(route: Route, crowd: list[int] | None = None) -> Iterator[dict[str, Any]]:
    """The whole map, and then a closer one for each crowd of stops."""
    stops = {n: stop for n, stop in enumerate(route.stops, 1) if not crowd or n in crowd}
    view = View.around([*stops.values()], close_up=bool(crowd))
    points = {n: view.of(stop) for n, stop in stops.items()}
    names = {n: stop.place for n, stop in stops.items()}
    travelled = [] if route.method == "counted" else [n for n in stops if n + 1 in stops]
    legs = [line for n in travelled for line in leg(stops[n], stops[n + 1])]
    # A close-up is about as wide on any screen as the whole map is on a phone.
    screens = {"any": SCREENS["narrow"]} if crowd else SCREENS
    yield {
        "numbers": [*stops],
        "height": view.height,
        # The outlines are too coarse for a town's streets, which they might put in the sea.
        "land": "z".join(view.paths(land())) if WIDTH / view.across > 1.5 else None,
        "legs": "".join(view.paths(legs)),
        "layouts": {screen: Layout(view, width, points, names, legs) for screen, width in screens.items()},
    }
    for inner in crowds(points):
        is_one_place = len({points[n] for n in inner}) == 1
        closer = View.around([stops[n] for n in inner], close_up=True)
        if closer.across > 1.5 * view.across and not is_one_place:
            yield from figures(route, inner)


def crowds(points: dict[int, complex]) -> Iterator[list[int]]:
    """Three or more stops that a phone shows within a marker's width of one, the largest crowd first."""
    reach, left = MARKER * WIDTH / SCREENS["narrow"], dict(points)
    while left:
        around = ([n for n in left if abs(left[n] - centre) < reach] for centre in left.values())
        crowd = max(around, key=len)
        if len(crowd) < 3:
            return
        yield crowd
        left = {n: point for n, point in left.items() if n not in crowd}


def page(route: Route) -> str:
    from jinja2 import StrictUndefined, Template

    source = Path(__file__).with_name("map.html").read_text(encoding="utf-8")
    template: Template = Template(source, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    whole, *close_ups = figures(route)
    return template.render(
        route=route, tally=tally(route), width=WIDTH, whole=whole, close_ups=close_ups, reasons=REASONS
    )
