"""What a real OTLP receiver and a worker's log get."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider

import onlyif
from onlyif import ledger
from onlyif.telemetry import pseudonym
from onlyif.testing import Error, extracted, photo_file
from tests.runtime.settling import rewordings_made

MARK = "zq7marker"
ID = f"{MARK}-id"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append((self.path, self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


def plain(attributes):
    def value(of):
        found = getattr(of, of.WhichOneof("value"))
        return [value(item) for item in found.values] if of.HasField("array_value") else found

    return {pair.key: value(pair.value) for pair in attributes}


class Collector(ThreadingHTTPServer):
    def spans(self, name=""):
        found = [
            SimpleNamespace(name=s.name, raw=s, fields=plain(s.attributes))
            for path, body in self.bodies
            if path == "/v1/traces"
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for s in scope.spans
            if s.name.startswith(name)
        ]
        return sorted(found, key=lambda span: span.raw.end_time_unix_nano)

    def totals(self, name, label):
        """Each worker reports once, as it stops."""
        totals = Counter()
        for body in (body for path, body in self.bodies if path == "/v1/metrics"):
            (resource,) = ExportMetricsServiceRequest.FromString(body).resource_metrics
            for metric in (metric for metric in resource.scope_metrics[0].metrics if metric.name == name):
                for point in metric.sum.data_points:
                    totals[plain(point.attributes)[label]] += point.as_int or point.as_double
                for point in metric.histogram.data_points:
                    totals[plain(point.attributes)[label]] += point.sum
        return totals


@pytest.fixture
def collector(onlyif_env, monkeypatch):
    with Collector(("127.0.0.1", 0), Receiver) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "30")
        monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "600000")
        yield server
        server.shutdown()


def log_everything(project):
    """To a file, since a pipe that nobody reads would fill up."""
    setup = "import logging, os\nos.dup2(os.open('log', os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)\n"
    setup += "for name in ('onlyif', 'temporalio'): logging.getLogger(name).setLevel('DEBUG')\n"
    project.edit("worker.py", "from onlyif import", setup + "from onlyif import")
    return project.folder / "log"


def stop(worker):
    worker.terminate()
    printed = worker.communicate(timeout=100)[0]
    assert worker.returncode == 0
    return printed


async def test_nothing_that_a_customer_or_model_wrote_leaves_in_telemetry(project, collector, model, until):
    log = log_everything(project)
    back_end = '    if order_id == "4523":\n        raise __import__("onlyif").InputError(customer)\n'
    project.edit("activities/shop.py", "    row = await shop.read", back_end + "    row = await shop.read")
    rule = (
        '    if state.order_id == "4524":\n        return finish("label_created", code=int(state.symptom))\n'
    )
    project.edit("workflows/returns.py", "    order = await", rule + "    order = await")
    worker = project.worker()
    client = await onlyif.connect(worker=False)

    async def say(*replies, id=ID, **more):
        model.script("extract", *replies)
        return await client.say("returns", id, f"It is broken, {MARK}", **more)

    quoting = await say(
        lambda request: Error(400, type=MARK, code=f"request_{MARK}", message=request.text[-300:])
    )
    assert MARK in quoting.problem
    told = extracted(order_id="4522", symptom=MARK, language=MARK, requests=[MARK], **{MARK: MARK})
    await say(Error(529, message=MARK), MARK, told, message_id=f"{MARK}-message", correlation_id=ID)
    done = await client.say("returns", ID, attach=[photo_file(f"{MARK}.png")])
    assert done.effects == ["create_label"]
    for order in ("4523", "4524"):
        with pytest.raises(onlyif.TurnFailed, match=MARK):
            await say(extracted(order_id=order, symptom=MARK), id=f"{ID}{order}", set={"customer": MARK})
    with pytest.raises(onlyif.InputError):
        await client.say(MARK, f"{ID}4", "hello")
    # Temporal's Python and Rust loggers both report a workflow task that fails.
    await client.temporal.start_workflow(
        "returns", {"run": 0, "remind_at": MARK}, id=f"{ID}5", task_queue="onlyif"
    )
    await until(lambda: "Failed activation" in log.read_text() and "Failing workflow task" in log.read_text())
    recorded = await ledger.read(client, ID)
    printed = stop(worker)

    assert MARK in recorded.model_dump_json()
    export = json.dumps(await ledger.export(client, ID))
    assert {path for path, _ in collector.bodies} == {"/v1/traces", "/v1/metrics"}
    for text in (export, printed, log.read_text(), *(body.decode("latin-1") for _, body in collector.bodies)):
        assert MARK not in text and "127.0.0.1" not in text and done.text[-12:] not in text

    refused = collector.spans("prompt extract")[0]
    assert refused.raw.status.message == refused.fields["error.type"] == "bad_request"
    assert (refused.fields["onlyif.attempt"], refused.fields["http.response.status_code"]) == (1, 400)
    assert refused.fields["session.id"] == pseudonym(client.settings, ID)
    assert collector.spans("lookup find_order")[-1].fields["error.type"] == "InputError"
    assert [span.fields["onlyif.outcome"] for span in collector.spans("turn")] == [
        "reply",
        "ask",
        "finish",
        "error",
        "error",
        "rejected",
    ]
    assert "name=extract attempt=1 outcome=failed error=bad_request" in log.read_text()
    assert "Completing activity as failed flow=returns name=extract" in log.read_text()
    assert "within_window" in export and "bad_request" in export


@pytest.mark.usefixtures("no_later_calls")
async def test_a_callers_trace_reaches_each_attempt_and_replay_doubles_nothing(project, collector, model):
    model.script("extract", Error(529), "not JSON", extracted(order_id="4522"))
    first = project.worker()
    client = await onlyif.connect(worker=False)
    with TracerProvider().get_tracer("shop").start_as_current_span("checkout") as caller:
        await client.say("returns", "c", "my headphones crackle", correlation_id="ticket-7")
    await rewordings_made(client, "c")
    stop(first)
    second = project.worker()
    await client.say("returns", "c", attach=[photo_file()])
    await rewordings_made(client, "c")
    stop(second)

    asked, finished = collector.spans("turn returns")
    ids = caller.get_span_context()
    assert (asked.raw.trace_id, asked.raw.parent_span_id) == (
        ids.trace_id.to_bytes(16),
        ids.span_id.to_bytes(8),
    )
    assert (asked.fields["onlyif.correlation_id"], asked.fields["onlyif.name"]) == (
        "ticket-7",
        "defect_photo",
    )
    assert (finished.raw.parent_span_id, finished.fields["onlyif.effects"]) == (b"", ["create_label"])
    assert finished.fields["session.id"] == asked.fields["session.id"]

    def calls(turn):
        inside = [
            s
            for s in collector.spans()
            if (s.raw.trace_id, s.raw.parent_span_id) == (turn.raw.trace_id, turn.raw.span_id)
        ]
        return [
            (s.name, s.fields["onlyif.attempt"], s.fields["onlyif.outcome"])
            for s in inside
            if s.name != "decide"
        ]

    assert calls(asked) == [
        ("prompt extract", 1, "retry_scheduled"),
        ("prompt extract", 2, "invalid"),
        ("prompt extract", 1, "ok"),
        ("lookup find_order", 1, "ok"),
        ("prompt phrase", 1, "ok"),
    ]
    assert [name for name, *_ in calls(finished)] == [
        "lookup find_order",
        "effect create_label",
        "prompt phrase",
    ]
    prompts = [span.fields for span in collector.spans("prompt")]
    assert [span["gen_ai.usage.input_tokens"] for span in prompts] == [r.input_tokens for r in model.requests]
    assert {(s["gen_ai.provider.name"], s["gen_ai.request.model"]) for s in prompts} == {
        ("anthropic", client.settings.engine_model)
    }

    assert collector.totals("gen_ai.client.token.usage", "gen_ai.token.type") == {
        "input": model.input_tokens,
        "output": model.output_tokens,
    }
    assert collector.totals("onlyif.turns", "onlyif.name") == {"defect_photo": 1, "label_created": 1}
    assert collector.totals("onlyif.calls", "onlyif.outcome") == {"invalid": 1, "ok": 6}
    assert collector.totals("onlyif.retries", "error.type") == {"overloaded": 1}
    assert collector.totals("onlyif.repairs", "onlyif.name") == {"extract": 1}
    cost = sum(call.cost_usd for call in (await ledger.read(client, "c")).calls)
    assert collector.totals("onlyif.cost", "onlyif.flow") == {"returns": pytest.approx(cost)}


async def test_with_no_variables_opentelemetry_is_not_loaded(project, onlyif_env):
    code = """if 1:
    import asyncio, sys, onlyif
    async def main():
        async with await onlyif.connect(worker=True) as client:
            print((await client.say("returns", "c", "order 4521")).step.name, "opentelemetry" in sys.modules)
    asyncio.run(main())"""
    assert project.spawn("-c", code).communicate(timeout=100) == ("outside_window False\n", "")
