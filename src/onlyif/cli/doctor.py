"""The command that tries a deployment's parts for real."""

from typing import Annotated

import typer

from onlyif.cli.common import AsJson, note, plain, print_json

commands = typer.Typer()


@commands.command()
def doctor(
    free: Annotated[bool, typer.Option("--free", help="Make no model calls.")] = False,
    as_json: AsJson = False,
) -> None:
    """Try the models, Temporal, the store and the keys for real."""
    import asyncio
    from dataclasses import asdict

    from onlyif.settings import Settings
    from onlyif.studio.doctor import Finding, examine

    async def run() -> list[Finding]:
        findings = []
        async for finding in examine(Settings.load(), call_models=not free):
            findings.append(finding)
            line = plain(f"{finding.status:<5} {finding.part}: {' '.join(finding.text.split())}")
            if not as_json:
                print(line, flush=True)
            elif finding.part == "cost":
                note(line)
        return findings

    findings = asyncio.run(run())
    healthy = all(finding.status != "FAIL" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "findings": [asdict(finding) for finding in findings]})
    raise typer.Exit(0 if healthy else 1)
