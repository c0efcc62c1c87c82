"""Turns what passes through a client and a worker into spans, metrics and log lines.

Workflow code only labels its activities with their turn. Everything is sent from an activity, which
replay does not run, so replay doubles nothing.
"""

import asyncio
import logging
import os
from contextlib import nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

from temporalio import activity, client, worker, workflow
from temporalio.converter import PayloadConverter
from temporalio.exceptions import ApplicationError
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from onlyif import telemetry
from onlyif.flow.calls import digest
from onlyif.runtime import names
from onlyif.settings import Settings
from onlyif.telemetry import logs

if TYPE_CHECKING:
    from onlyif.engine.app import App
    from onlyif.telemetry.otlp import Exporter

HEADER = "onlyif-turn"


def interceptors(settings: Settings, app: "App | None" = None) -> list[Any]:
    """For a client; given an application, for its workers too."""
    signals = _signals()
    found: list[Any] = [_Caller()] if "TRACES" in signals else []
    logs.scrub_temporal(
        settings, {*names.ACTIVITIES, *([*app.flows, *app.prompts, *app.actions] if app else [])}
    )
    if app and signals:
        from onlyif.telemetry.otlp import Exporter

        telemetry.pseudonym(settings, "")  # A key that cannot be made stops the worker now.
        return [*found, _Observer(settings, app, Exporter(signals))]
    return [*found, _Observer(settings, app, None)] if app else found


@cache
def runtime() -> Runtime:
    """Temporal's Rust core prints failures in full. This one hands its lines to Python, to be scrubbed."""
    forwarding = LogForwardingConfig(logging.getLogger(logs.CORE), append_target_to_name=False)
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(LoggingConfig.default.filter, forwarding)))


def _signals() -> frozenset[str]:
    """Which of TRACES and METRICS the standard variables ask for."""

    def setting(name: str) -> str:
        return os.getenv(f"OTEL_{name}", "").strip().lower()

    def wanted(signal: str) -> bool:
        endpoint = setting(f"EXPORTER_OTLP_{signal}_ENDPOINT") or setting("EXPORTER_OTLP_ENDPOINT")
        if "otlp" not in (setting(f"{signal}_EXPORTER") or ("otlp" if endpoint else "")):
            return False
        if (setting(f"EXPORTER_OTLP_{signal}_PROTOCOL") or setting("EXPORTER_OTLP_PROTOCOL")) == "grpc":
            logs.logger.warning(
                "No %s are sent over gRPC. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf.", signal.lower()
            )
            return False
        return setting("SDK_DISABLED") != "true"

    return frozenset(filter(wanted, ["TRACES", "METRICS"]))


class _Caller(client.Interceptor):
    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _Sending(next)


class _Sending(client.OutboundInterceptor):
    """Puts the caller's current span in each message, so that the turn joins the caller's trace."""

    def _mark(self, input: Any) -> None:
        from onlyif.telemetry.otlp import traceparent

        if input.update == names.SAY and _is_message(input.args) and (parent := traceparent()):
            message = input.args[0]
            input.args = [message | {"trace": message.get("trace", {}) | {"traceparent": parent}}]

    async def start_workflow_update(self, input: Any) -> Any:
        self._mark(input)
        return await self.next.start_workflow_update(input)

    async def start_update_with_start_workflow(self, input: Any) -> Any:
        self._mark(input.update_workflow_input)
        return await self.next.start_update_with_start_workflow(input)


def _is_message(args: Any) -> bool:
    # Another workflow may have an update of the same name.
    return (
        len(args) == 1
        and isinstance(args[0], dict)
        and args[0].keys() >= {"id", "at"}
        and isinstance(args[0].get("trace", {}), dict)
    )


class _Turns(worker.WorkflowInboundInterceptor):
    """Keeps, by message, what its turn's span will need."""

    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        self._arrived: dict[str, dict[str, Any]] = {}
        self._job: dict[str, Any] = {}
        super().init(_Labelling(outbound, self._arrived))

    async def handle_update_handler(self, input: worker.HandleUpdateInput) -> Any:
        if input.update == names.SAY and _is_message(input.args):
            message = input.args[0]
            given = {
                key: str(value)
                for key, value in message.get("trace", {}).items()
                if key in ("traceparent", "correlation_id")
            }
            # A job keeps the correlation id that it was started with, through its pauses.
            if message.get("kind") == "start" and "correlation_id" in given:
                self._job = {"correlation_id": given["correlation_id"]}
            self._arrived.setdefault(message["id"], self._job | given | {"started": workflow.time_ns()})
        return await super().handle_update_handler(input)


class _Labelling(worker.WorkflowOutboundInterceptor):
    def __init__(self, next: worker.WorkflowOutboundInterceptor, arrived: dict[str, dict[str, Any]]) -> None:
        super().__init__(next)
        self._arrived = arrived
        self._turn: dict[str, Any] = {}

    def start_local_activity(self, input: worker.StartLocalActivityInput) -> Any:
        decision = input.args[0] if input.activity == names.DECIDE and input.args else None
        if isinstance(decision, dict) and (id := decision.get("message")):
            # A reminder has no sender, so it first shows up here.
            self._turn = self._arrived.setdefault(id, {"started": workflow.time_ns()})
            self._turn |= {"ids": digest(workflow.info().run_id, id, length=48), "turn": decision["turn"]}
        if self._turn:
            self._label(input, self._turn)
        return super().start_local_activity(input)

    def start_activity(self, input: worker.StartActivityInput) -> Any:
        if self._turn:
            # These headers are stored in history unencrypted, so the caller's own id stays out.
            self._label(input, {key: value for key, value in self._turn.items() if key != "correlation_id"})
        return super().start_activity(input)

    def _label(self, input: Any, turn: dict[str, Any]) -> None:
        input.headers = {**input.headers, HEADER: PayloadConverter.default.to_payload(turn)}


class _Observer(worker.Interceptor):
    def __init__(self, settings: Settings, app: "App", exporter: "Exporter | None") -> None:
        self.settings, self.flows, self.exporter = settings, app.flows, exporter
        self.kinds: dict[str, str] = {name: action.kind for name, action in app.actions.items()}
        self.kinds |= dict.fromkeys(app.prompts, "prompt") | {names.DECIDE: "decide"}

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Stage(next, self)

    def workflow_interceptor_class(self, input: worker.WorkflowInterceptorClassInput) -> type[_Turns] | None:
        return _Turns if self.exporter else None


class _Stage(worker.ActivityInboundInterceptor):
    """One attempt of a call, or one decision."""

    def __init__(self, next: worker.ActivityInboundInterceptor, observer: _Observer) -> None:
        super().__init__(next)
        self._observer = observer

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info, exporter = activity.info(), self._observer.exporter
        kind = self._observer.kinds.get(name := names.of_call(info.activity_type, info.activity_id))
        if kind is None or (
            kind == "decide" and ("undecided" in input.args[0] or "turn" not in input.args[0])
        ):
            return await self.next.execute_activity(input)
        header = input.headers.get(HEADER) if exporter else None
        turn = PayloadConverter.default.from_payload(header) if header else None
        record: dict[str, Any] = {"kind": kind, "turn": turn and turn["turn"]}
        if exporter:
            record |= self._whose(info)
        with exporter.stage(record, turn) if exporter else nullcontext():
            if kind == "decide":
                self._decided(info, record, input.args[0], turn)
                return await self.next.execute_activity(input)
            record |= {
                "name": name,
                "attempt": info.attempt,
                "outcome": "failed",
                "error": None,
            }
            if kind == "prompt":
                args = input.args[0]
                record["repair"] = args["repair"]["number"] if args.get("repair") else args.get("refinement")
                telemetry.stage.set(record)
            try:
                result = await self.next.execute_activity(input)
                ended = result.get("result", {"outcome": "moved_to_activity"}) if info.is_local else result
                record |= {"outcome": ended.get("outcome", "ok"), "error": ended.get("error")}
                return result
            except ApplicationError as error:
                last = info.retry_policy and 0 < info.retry_policy.maximum_attempts <= info.attempt
                record["outcome"] = "failed" if error.non_retryable or last else "retry_scheduled"
                record["error"] = error.type
                raise
            except (Exception, asyncio.CancelledError) as error:
                record["error"] = type(error).__name__
                raise
            finally:
                self._log(info, "call", record)

    def _decided(self, info: activity.Info, record: dict[str, Any], decision: Any, turn: Any) -> None:
        if calls := decision.get("calls"):
            record["calls"] = [call["name"] for call in calls]
            return
        reply = decision.get("reply", {})
        step = reply.get("step", {"kind": "gave_way"})
        ended = {
            "turn": decision["turn"],
            "outcome": step["kind"],
            "name": step.get("name"),
            "error": "flow_raised" if step["kind"] == "error" else None,
            "effects": reply.get("effects"),
            "notes": decision.get("notes"),
            "conditions": [f"{source}: {str(held).lower()}" for _, source, held in decision.get("path", ())],
        }
        self._log(info, "turn", ended | {"conditions": None})
        if turn and (exporter := self._observer.exporter):
            # The one value that passes as the caller gave it, unless it is the conversation's id.
            given = turn.get("correlation_id", "")
            hidden = given == info.workflow_id
            ended["correlation_id"] = telemetry.pseudonym(self._observer.settings, given) if hidden else given
            exporter.turn(ended | self._whose(info), turn)

    def _whose(self, info: activity.Info) -> dict[str, Any]:
        return {
            # A caller can start a workflow under any name.
            "flow": info.workflow_type if info.workflow_type in self._observer.flows else None,
            "conversation": logs.conversation(self._observer.settings, info.workflow_id),
            "run_id": info.workflow_run_id,
        }

    def _log(self, info: activity.Info, event: str, record: dict[str, Any]) -> None:
        level = logging.WARNING if record.get("error") else logging.INFO
        if logs.logger.isEnabledFor(level):
            logs.logger.log(level, logs.line(event, record | self._whose(info)))
