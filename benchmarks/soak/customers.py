"""One customer of each flow. Each knows, from its own facts alone, what may and what must happen."""

import asyncio
import re
import time
from contextlib import suppress
from datetime import datetime, timedelta
from random import Random

from activities.shop import open_shop, orders
from benchmarks.journeys import book
from benchmarks.soak.caller import LOST, PATIENCE, STUCK, WRONG, Caller, Violation, expect
from benchmarks.soak.refunds import refunds
from onlyif import InputError, Reply
from onlyif.testing import photo_file
from rules.appointments import ZONE, slots_on

PHOTO = photo_file()
# Days since delivery. The rule change shortens the window from 30 days to 14.
FRESH, AFFECTED, OLD = 5, 20, 47
MESSAGES = 14


def _subject(me: Caller) -> int:
    """Callers of one flow are five apart. One in five wants the same order, slot or book as the last."""
    place = me.number // len(CUSTOMERS)
    return place - (place % 5 == 1)


def _code(pattern: str, reply: Reply) -> str:
    if not (found := re.search(pattern, reply.text)):
        raise Violation(WRONG, f"{reply.step.name} gave no code")
    return found[0]


async def returns(me: Caller) -> None:
    records, order = me.records, str(100_000 + _subject(me))
    facts, label = Random(f"{me.seed} {order}"), ("labels", order)
    age, electronics = facts.choice([FRESH] * 4 + [AFFECTED] * 2 + [OLD, None]), facts.random() < 0.6
    row = (order, "c1", "radio", electronics, age and datetime.now(ZONE).date() - timedelta(age))
    with open_shop() as shop:
        await shop.write(lambda db: db.execute(orders.insert().prefix_with("OR IGNORE").values(row)))
    me.subjects.add(label)
    began, shown = time.monotonic(), not electronics

    def note_entitlement() -> None:
        if shown and (age == FRESH or (age == AFFECTED and time.monotonic() < records.change_ended)):
            records.entitled.add(label)

    if me.chance(0.4):
        await me.tell("I want to send something back", kind="request")
        await me.away()
    note_entitlement()
    me.given["order_id"] = order
    if electronics and me.chance(0.4):
        me.given["symptom"] = "hum"
        await me.together(me.tell(f"It is order {order}", order_id=order), me.tell("It hums", symptom="hum"))
        reply = await me.say("hello")
    else:
        reply = await me.tell(f"It is order {order}", order_id=order)

    for _ in range(MESSAGES):
        if reply.step.name == "symptom":
            expect(time.monotonic() > records.change_began and "symptom" not in me.given, LOST, "asked again")
            me.given["symptom"] = "hum"
            reply = await me.tell("It hums", symptom="hum")
        elif reply.step.name == "defect_photo":
            expect(not shown, LOST, "it asked for a photo that it has, or does not need")
            if me.chance(0.15):
                await me.tell("photo attached, honestly", defect_photo="photo.png")
                return
            await me.away()
            shown = True
            note_entitlement()
            reply = await me.say(attach=[PHOTO])
        else:
            break

    after_change = time.monotonic() > records.change_began
    right = {FRESH: ["label_created"], OLD: ["outside_window"], None: ["not_delivered"]}.get(age)
    right = right or ["label_created"] + ["outside_window"] * after_change
    if reply.step.name == "handoff" and after_change and began < records.change_ended:
        # A label that was being made as the rule changed goes to a person.
        expect(
            "rule" in str(reply.problem) or "no longer reaches" in str(reply.problem), WRONG, "handed over"
        )
        records.counts["handed over by the rule change"] += 1
        records.unsure.add(label)
        return
    # The overlapping messages may have closed the request before the hello.
    closed = reply.step.name == "closing" and any(f"< {step}:" in "".join(me.transcript) for step in right)
    expect(reply.step.name in right or closed, WRONG, f"an order of {age} days got {reply.step.name}")
    records.counts[f"returns ending {right[-1] if closed else reply.step.name}"] += 1
    if reply.step.name == "label_created":
        records.told[label].add(_code(r"RL-\w+", reply))
    for _ in range(facts.choice([0, 1, 2])):
        await _ask_for_a_person(me)


async def _ask_for_a_person(me: Caller) -> None:
    """The operator hands it back at once, perhaps before the help desk has heard of it."""
    reply = await me.tell("Let me talk to a person", kind="person")
    expect(reply.step.name == "handoff", WRONG, f"asking for a person got {reply.step.name}")
    me.given.clear()
    me.transcript.append("> hand back")
    # It is refused if it is sent again after a kill, and the first one had arrived.
    with suppress(InputError):
        await me.insist(lambda: me.client.hand_back(me.id, by="operator"))
    me.with_person = False


async def appointments(me: Caller) -> None:
    # A name holds no digits.
    surname = "".join(chr(ord("a") + int(digit)) for digit in str(me.number))
    patient, plan = f"Pat N{surname}", me.luck.choice(["Evergreen", "Evergreen", "Basalt"])
    pays, agrees, booking = me.chance(0.6), me.chance(0.85), ("appointments", patient)
    day, place = divmod(_subject(me) * 5 % 3200, 40)
    slot = slots_on(datetime.now(ZONE).date() + timedelta(day + 2))[place]
    me.subjects.add(booking)
    me.given |= {"patient": patient, "insurance": plan}

    name, insurance = me.tell("I'd like a visit", patient=patient), me.tell("My plan", insurance=plan)
    if me.chance(0.4):
        await me.together(name, insurance)
    else:
        await name
        await insurance
    reply = await me.tell("This time would suit me", day=slot.date(), time=slot.time())
    for _ in range(MESSAGES):
        if reply.step.name == "private":
            reply = await me.say("yes" if pays else "no")
        elif reply.step.name == "slot":
            expect("taken" in reply.text, LOST, "it forgot the time that was asked for")
            reply = await me.say(str(me.luck.randint(1, len(reply.step.choices))))
        elif reply.step.name == "booking":
            await me.away()
            if agrees and (plan == "Evergreen" or pays):
                me.records.entitled.add(booking)
            reply = await me.say("yes" if agrees else "no")
        else:
            break
    right = "not_covered" if plan == "Basalt" and not pays else "booked" if agrees else "what_to_change"
    expect(reply.step.name == right, WRONG, f"it ended with {reply.step.name}, not {right}")
    me.records.counts[f"appointments ending {right}"] += 1
    if right != "booked":
        return
    me.records.told[booking].add(_code(r"AP-\w+", reply))
    if me.chance(0.2):
        me.given.clear()
        await me.tell("Please cancel it", kind="request", requests=["cancel"])
        reply = await me.say("yes")
        # Every response was lost, and the appointment is no longer there for the flow to find.
        unknown = reply.step.name == "handoff" and "< unconfirmed:" in me.transcript[-3]
        expect(reply.step.name == "released" or unknown, WRONG, "it was not cancelled")
        me.records.counts["cancellations with an unknown outcome, handed over"] += unknown
        me.records.told[booking].clear()


async def assistant(me: Caller) -> None:
    for _ in range(me.luck.randint(1, 3)):
        marks = [me.mark() for _ in range(2 if me.chance(0.3) else 1)]
        sending = [me.say(f"Note {mark}." + " Then plan. My week." * me.chance(0.3)) for mark in marks]
        replies = await me.together(*sending) if len(marks) > 1 else [await sending[0]]
        heard = "".join(reply.text for reply in replies)
        for mark in marks:
            expect(mark in heard, LOST, f"no reply answers {mark}")
            # The assistant says so when it could not save a fact.
            if "couldn't update my memory" not in heard:
                me.given[mark] = True
        await me.away()


async def itinerary(me: Caller) -> None:
    records, kind = (
        me.records,
        Random(f"{me.seed} {_subject(me)}").choice(["True", "True", "Mended", "Forged"]),
    )
    title = f"{kind} Travels ref{_subject(me)}x0"
    files, route, quota = [("book.txt", book(title))], ("itinerary_routes", title), ("itinerary_jobs", me.id)
    records.entitled |= {quota} if kind == "Forged" else {quota, route}
    me.subjects |= {quota, route}
    pauses = me.chance(0.3)

    async def start(wait: bool) -> Reply:
        values = {"title": title, "caller": me.id}
        return await me.insist(
            lambda: me.client.start("itinerary", me.id, attach=[] if pauses else files, set=values, wait=wait)
        )

    async def once_known(reply: Reply) -> Reply:
        """If every response to an effect was lost, a timer tries it again."""
        give_up = time.monotonic() + 3 * PATIENCE
        while reply.step.name == "unconfirmed":
            expect(time.monotonic() < give_up, STUCK, "an effect with an unknown outcome was not tried again")
            records.counts["looks at a job with an unknown outcome"] += 1
            await asyncio.sleep(5)
            reply = await start(wait=True)
        return reply

    if me.chance(0.4):
        await start(wait=False)
    reply = await once_known(await start(wait=True))
    if pauses and reply.step.name != "failed":
        expect(reply.step.name == "paused_resolution", WRONG, f"with no book it said {reply.text}")
        await me.away()
        reply = await once_known(await me.send(attach=files))
    right = "low_quality" if kind == "Forged" else "generated"
    if reply.step.name == "failed" and re.search(
        "scripted|worker stopped|was lost|provider broke", reply.text
    ):
        # Our own faults used up a call's attempts, and the job says so. `Soak` allows only a few of these.
        right = "failed"
        records.unsure |= {quota, route}
    expect(reply.step.name == right, WRONG, f"a {kind} book ended {reply.step.name}: {reply.text}")
    records.counts[f"jobs ending {right}"] += 1
    records.told[quota].add(me.id)
    if right == "generated":
        records.told[route].add(reply.state["route"]["key"])


CUSTOMERS = [returns, appointments, assistant, itinerary, refunds]
