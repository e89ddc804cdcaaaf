from pathlib import Path

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import printable

CLIENTS = ("claude-desktop", "claude-code", "cursor", "vscode", "codex", "gemini")


@click.command()
@click.option(
    "--client", "clients", type=click.Choice(CLIENTS), multiple=True, help="Only this client."
)
@click.option("--project", is_flag=True, help="Import this folder's servers, not the user's.")
@click.option("--switch", is_flag=True, help="Also point the clients at NeedleRoute.")
@click.option("--undo", is_flag=True, help="Give the clients their own servers back.")
@click.option("--dry-run", is_flag=True, help="Say what would change. Start and write nothing.")
@click.option("--accept-read", is_flag=True, help="Accept the proposed risk.read list.")
@config_option
@json_option
def command(
    clients: tuple[str, ...],
    project: bool,
    switch: bool,
    undo: bool,
    dry_run: bool,
    accept_read: bool,
    config_path: Path | None,
    as_json: bool,
) -> None:
    """Import your MCP clients' servers, and switch the clients over."""
    from needleroute.cli import init_text
    from needleroute.clients import importing, switching
    from needleroute.clients.locations import find_sources
    from needleroute.clients.target import Target, project_config_path
    from needleroute.config.loader import find_config

    if undo:
        if switch:
            raise click.UsageError("give either --switch or --undo")
        _echo_restored(switching.undo(clients, dry_run=dry_run), dry_run, as_json)
        return

    here = Path.cwd()
    sources = [source for source in find_sources(here) if source.client in (clients or CLIENTS)]
    found = importing.read_findings(sources, here)
    findings = [each for each in found if bool(each.source.project) == project]
    target = Target(
        project_config_path(here) if project and not config_path else find_config(config_path)
    )
    importing.import_servers(findings, target)

    config = target.config()
    servers = importing.try_servers(findings, config, connect=not dry_run)
    proposed = importing.propose_read_tools(servers, config)
    if not as_json:
        init_text.echo_findings(findings)
        accept_read = init_text.offer_read_tools(proposed, accepted=accept_read)
    if accept_read:
        target.add_globs("risk", "read", proposed)
    if not dry_run:
        target.save()
    for finding in findings if switch else ():
        switching.switch(finding, target, dry_run=dry_run)

    outcome = {
        "config": str(target.path),
        "config_changed": target.is_changed,
        "dry_run": dry_run,
        "clients": [init_text.finding_row(finding) for finding in findings],
        "proposed_read": proposed,
        "accepted_read": accept_read,
        "project_files": [str(e.source.path) for e in found if e.source.project and not project],
    }
    if as_json:
        echo_json(outcome)
    else:
        init_text.echo_outcome(outcome, switch=switch)
    if any(finding.problem for finding in findings):
        raise SystemExit(1)


def _echo_restored(paths: list[Path], dry_run: bool, as_json: bool) -> None:
    if as_json:
        echo_json({"restored": list(map(str, paths)), "dry_run": dry_run})
        return
    for path in paths:
        click.echo(f"{'Would restore' if dry_run else 'Restored'} {printable(str(path))}")
    if not paths:
        click.echo("No client is switched, so there is nothing to undo.")
