"""One module writes each stored field, and the maintainers' page shows the table of statuses."""

import ast
from pathlib import Path
from typing import get_args

import onlyif
from onlyif.analysis.drawing import LOOKS
from onlyif.engine import records
from onlyif.engine.dialogue.lifecycle import STATUSES
from onlyif.engine.records.telling import Telling
from onlyif.flow.steps import STEP_MAKERS, StepKind

ROOT = Path(__file__).parents[2]
ENGINE = ROOT / "src/onlyif/engine"
CHANGING = {"append", "extend", "insert", "remove", "pop", "clear", "update", "setdefault", "sort"}


def fields(*kinds):
    return {name for kind in kinds for name in kind.model_fields}


# A field's name does not say whose it is, so two records may share a name only if the test allows both.
WRITERS = {
    "replay/decide.py": {"format", "turns", "spent", "limit", "last"},
    "memory.py": fields(records.Memory) | {"memory"} | fields(records.Inquiry),
    "forgetting.py": {"forgotten"},
    "dialogue/requests.py": {"request", "others", "last_number"},
    "dialogue/customer.py": {"kept", "trusted", "identity", "channel"},
    "dialogue/events.py": fields(records.Event) | {"events"},
    "dialogue/desk.py": fields(records.Desk) | {"desk"},
    "dialogue/telling.py": fields(Telling) | {"telling"},
    "dialogue/backlog.py": fields(records.Backlog) | {"backlog"},
    "dialogue/attention.py": fields(records.Attention, records.Topic) | {"attention"},
    "dialogue/lifecycle.py": {"number", "flow", "status", "outcome", "is_another"},
    "dialogue/merge.py": fields(records.Form) | {"given", "before_correction"},
    "dialogue/questions.py": fields(records.Question) | {"questions", "needs_review", "maybe_withdrawn"},
    "dialogue/effects.py": fields(records.Performed) | {"effects", "order", "generation", "refused"},
    "dialogue/journal.py": fields(records.Journal, records.Read, records.Mark) | {"journal", "results"},
    "dialogue/schedule.py": fields(records.Schedule, records.Deadline) | {"schedule"},
}
STORED = set().union(*WRITERS.values())
# Variables that hold something other than a stored record.
NOT_RECORDS = {"self", "call", "said", "report", "ending", "run", "decision", "given", "message"}


def written(source):
    """The name of each attribute that this code assigns, deletes or changes in place."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in CHANGING:
            target = node.func.value
        elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            target = node
        else:
            continue
        while isinstance(target, ast.Subscript):
            target = target.value
        if isinstance(target, ast.Attribute) and target.attr in STORED:
            owners = ast.unparse(target.value).split(".")
            if owners[-1] not in NOT_RECORDS and owners[0] not in NOT_RECORDS - {"self"}:
                yield target.attr


def test_each_stored_field_is_written_only_by_its_own_module():
    strays = [
        f"{module} writes {name}"
        for path in ENGINE.rglob("*.py")
        for module in [path.relative_to(ENGINE).as_posix()]
        for name in written(path.read_text())
        if name not in WRITERS.get(module, ())
    ]
    assert strays == []


def test_every_field_of_a_conversation_and_a_request_has_a_writer():
    assert fields(records.Conversation, records.Request) - STORED == set()


def test_each_way_of_writing_is_noticed():
    source = "a.status = 1; a.desk.news.append(1); del self.request.effects[1]; a.spent += 1; a.order[0]"
    assert sorted(written(source)) == ["effects", "news", "spent", "status"]


def test_every_kind_of_step_has_a_public_function_and_a_look():
    kinds = set(get_args(StepKind))
    makers = {maker.__name__ for maker in STEP_MAKERS}
    assert kinds == makers - {"instruct"}
    assert makers <= LOOKS.keys() & set(onlyif.__all__)


def test_the_maintainers_page_shows_every_status_and_move():
    page = (ROOT / "docs/maintainers.md").read_text()
    for status, (meaning, moves) in STATUSES.items():
        assert f"| `{status}` | {meaning} | {', '.join(f'`{move}`' for move in moves)} |" in page
