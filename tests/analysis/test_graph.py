import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from onlyif import App, DefinitionError, simulate
from onlyif.analysis import graph_of, mermaid, svg
from workflows.returns import returns

ROOT = Path(__file__).parents[2]
VETTED = """
    if step := await vet(state):
        return step
    await refund(state.p)
    return finish("done")
    ---
    async def vet(state):
        order, verdict = await parallel(find(1), judge(state.p))
        return None if good(state.p) else finish("no")
"""


def arrows(flow, path=None):
    edges = graph_of(flow).picture(path or ()).edges
    return {
        (edge.start.name or edge.start.kind, edge.label, edge.end.name or edge.end.kind)
        for edge, taken in edges.items()
        if taken or not path
    }


def texts(drawn):
    return [node.text for node in ElementTree.fromstring(drawn).findall(".//{*}text")]


def test_a_sub_flows_step_is_drawn_where_it_is_decided(write_flow):
    assert arrows(write_flow(VETTED)) == {
        ("shop", "", "split"),
        ("split", "", "find"),
        ("split", "", "judge"),
        ("find", "", "decision"),
        ("judge", "", "decision"),
        ("decision", "good(state.p)", "refund"),
        ("decision", "otherwise", "no"),
        ("refund", "", "done"),
    }


def test_kinds_of_call_are_told_apart_and_sub_flows_are_grouped(write_flow):
    flow = write_flow(VETTED)
    kinds = {"Look up: find", "Model call: judge", "Effect: refund", "only if good", "Finish: done"}

    assert kinds | {"vet", "in parallel"} <= set(texts(svg(flow)))
    assert all(kind in mermaid(flow) for kind in kinds)
    assert re.search(r'subgraph \w+\["vet"\].*Finish: no.*subgraph \w+\["in parallel"\]', mermaid(flow), re.S)


def test_refine_is_drawn_as_a_loop(write_flow):
    flow = write_flow("""
        draft = await refine(find(1), lambda order: order.items, repair=lambda order, faults: judge(order))
        return finish("done")
    """)

    assert arrows(flow) == {
        ("shop", "", "find"),
        ("find", "", "decision"),
        ("decision", "faults, and repairs left", "judge"),
        ("judge", "", "decision"),
        ("decision", "otherwise", "done"),
    }


def test_a_sub_flow_that_ends_several_branches_is_drawn_once(write_flow):
    flow = write_flow("""
        if state.a:
            return await offer(None)
        return await offer("no")
        ---
        async def offer(why):
            await find(1)
            return ask("slot", because=why)
    """)

    assert mermaid(flow).count("subgraph") == 1
    assert "When?<br>- or -<br>No." in mermaid(flow)


def test_approvals_and_waits_say_what_for_and_until_when(write_flow):
    flow = write_flow("""
        if not signed_off(state.p):
            return approval("payment", order=state.p, until=today())
        if event("parcel", state.p.id) is None:
            return wait("parcel", state.p.id) if state.a else finish("no", undo=True)
        await pay_out(state.p)
        return finish("done")
    """)
    drawn = " | ".join(texts(svg(flow)))

    assert "Wait for approval: payment | of order | until today()" in drawn
    assert "Wait: parcel | for state.p.id | with no deadline" in drawn
    assert "Finish: no | undoes its effects" in drawn


async def test_a_loop_is_a_box_and_its_last_pass_is_marked(write_flow):
    flow = write_flow("""
        for order in state.lines:
            if not good(order):
                return finish("no")
            await refund(order)
        return finish("done")
    """)
    run = simulate(flow, {"refund": None})
    await run.say(set={"lines": [{"id": 1}, {"id": 2, "ok": False}]})

    assert "for order in state.lines" in texts(svg(flow))
    assert {("refund", "", "done"), ("shop", "if there are none", "done")} <= arrows(flow)
    assert arrows(flow, run.decisions[-1].path) == {
        ("shop", "for each order in state.lines", "decision"),
        ("decision", "not good(order)", "no"),
    }


async def test_the_path_that_a_turn_took_is_marked():
    order = {"id": "4526", "item": "sweater", "electronics": False, "delivered_on": None}
    run = simulate(returns, {"find_order": order})
    await run.say("return order 4526")
    path = run.decisions[-1].path

    assert arrows(returns, path) == {
        ("returns", "otherwise", "find_order"),
        ("find_order", "otherwise", "decision"),
        ("decision", "order.delivered_on is None", "not_delivered"),
    }
    assert mermaid(returns, path).count("==>") == 3
    assert svg(returns, path) != svg(returns)


def test_a_path_from_before_an_edit_is_marked_only_as_far_as_it_still_fits():
    path = [("returns", "state.order_id is None", False), ("returns", "order == None", True)]

    assert arrows(returns, path) == {("returns", "otherwise", "find_order")}


def test_an_authors_text_stays_text(write_flow):
    nasty = r'<img src=x> & "]) `a` \N %% #1;'
    flow = write_flow(f"""
        return finish("odd") if state.slot == '<b>"|' else finish("done")
        ---
        WORDING["odd"] = {nasty!r}
    """)

    assert {nasty, """ state.slot == '<b>"|' """} <= {text.replace("\xa0", " ") for text in texts(svg(flow))}
    for line in mermaid(flow).splitlines()[:-1]:
        assert not re.search(r"<img|`|%%|\\", line)
        assert line.count('"') in (0, 2)


def test_a_flow_that_cannot_be_read_has_no_graph(write_flow):
    with pytest.raises(DefinitionError, match="a `while` loop"):
        mermaid(write_flow("while True:\n    pass"))


@pytest.mark.parametrize("name", ["returns", "appointments", "assistant", "itinerary"])
def test_the_pictures_in_the_docs_are_current(name):
    saved = (ROOT / "docs" / "img" / f"{name}-graph.svg").read_text(encoding="utf-8")

    assert sorted(texts(saved)) == sorted(texts(svg(App.load(ROOT).flow(name)))), (
        f"Run: onlyif graph {name} -o docs/img/{name}-graph.svg"
    )


def test_a_rule_that_gives_a_value_is_drawn_once_where_it_is_worked_out(write_flow):
    flow = write_flow('''
        if fee(state.q) > 5:
            return refusal()
        return finish("done", fee=fee(await find(1)), id=undocumented(state.p))
        ---
        def fee(order) -> int:
            """$2 an item: no more."""
            return 2 * len(order.items)

        def undocumented(order):
            return order.id

        def refusal():
            """Only a step."""
            return finish("no")
    ''')

    assert arrows(flow) == {
        ("shop", "fee(state.q) > 5\nfee: $2 an item: no more.", "no"),
        ("shop", "otherwise", "find"),
        ("find", "", "fee"),
        ("fee", "", "done"),
    }
    assert {"Work out: fee", "$2 an item: no more."} <= set(texts(svg(flow)))


def test_the_start_names_the_flows_that_go_first(write_flow):
    first = "---\n@conversation(wording=WORDING)\nasync def fire(state: Shop):\n    return finish('no')\n"
    flow = write_flow(f"return finish('done')\n{first}", "conversation(wording=WORDING, goes_after=[fire])")

    assert "goes after fire" in texts(svg(flow))
