"""Copies clients' servers, with their restrictions, into our config."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from needleroute.clients.locations import Source
from needleroute.clients.restrictions import Restrictions, read_restrictions, tools_under
from needleroute.clients.target import Target
from needleroute.config import Config, ConfigError
from needleroute.config.dialects import ClientServer, read_servers, tool_glob
from needleroute.config.documents import read_document
from needleroute.config.servers import is_true, resolve_entry
from needleroute.config.variables import UnsetVariableError
from needleroute.inventory import Server, take_inventory
from needleroute.policy.destructive import looks_read_only
from needleroute.policy.rules import Globs


@dataclass
class Imported:
    server: ClientServer
    state: str = "untried"
    """Or `ready`, `failed`, `needs_login`, `needs_variable`, `disabled` or `skipped`."""
    name: str | None = None
    """Its name in our config."""
    detail: str = ""

    @property
    def can_move(self) -> bool:
        """The client keeps the rest, so that switching loses nothing."""
        return self.state in ("ready", "needs_variable", "untried")


@dataclass
class Finding:
    source: Source
    servers: list[Imported] = field(default_factory=list)
    restrictions: Restrictions = field(default_factory=Restrictions)
    problem: str | None = None
    switched: list[str] = field(default_factory=list)

    def disabled_yet_served(self, config: Config) -> list[str]:
        """Servers that this client has turned off, and would reach through our config."""
        served = {server.name for server in config.upstream_servers if not server.disabled}
        served |= config.unusable_servers.keys()
        return [s.server.name for s in self.servers if s.state == "disabled" and s.name in served]


def read_findings(sources: Iterable[Source], project: Path) -> list[Finding]:
    """A client whose file or rules cannot be read is reported and left alone."""
    findings = []
    for source in sources:
        try:
            document = read_document(source.path)
            if servers := read_servers(document, source.keys, source.path, source.project):
                scoped = source.project is not None
                restrictions = read_restrictions(source.client, project, scoped=scoped)
                findings.append(Finding(source, list(map(Imported, servers)), restrictions))
        except ConfigError as error:
            findings.append(Finding(source, problem=str(error)))
    return findings


def import_servers(findings: Sequence[Finding], target: Target) -> None:
    """Restrictions add up: what one client denies or disables, none can reach through us."""
    added = set()
    for finding in findings:
        for imported in finding.servers:
            server = imported.server
            if problem := server.problem or _fault(server, finding.source):
                imported.state, imported.detail = "skipped", problem
                continue
            if finding.source.project and "command" in server.entry:
                server.entry.setdefault("cwd", str(finding.source.project))
            imported.name, is_new = target.add_server(
                server.name, server.entry, finding.source.client
            )
            if is_new:
                added.add(imported.name)
            if is_true(server.entry.get("disabled")) or not finding.restrictions.permits(server):
                imported.state = "disabled"
                if imported.name in added:
                    target.disable(imported.name)
            _carry_rules(server, imported.name, finding.restrictions, target)


def try_servers(findings: Sequence[Finding], config: Config, *, connect: bool) -> list[Server]:
    """Start each imported server once, as the proxy would, and note how that went."""
    imports = [each for finding in findings for each in finding.servers if each.state == "untried"]
    wanted = {each.name for each in imports}
    upstreams = tuple(server for server in config.upstream_servers if server.name in wanted)
    config = config.model_copy(update={"upstream_servers": upstreams})
    servers = {s.name: s for s in take_inventory(config, "all")} if connect else {}
    disabled = {server.name for server in upstreams if server.disabled}
    for each in imports:
        if each.name in disabled:
            each.state, each.detail = "disabled", "in NeedleRoute's config"
        elif missing := config.unusable_servers.get(each.name or ""):
            each.state, each.detail = "needs_variable", missing
        elif server := servers.get(each.name or ""):
            each.state = "needs_login" if server.needs_login else server.state
            each.detail = server.error or f"{len(server.tools)} tools"
    return list(servers.values())


def propose_read_tools(servers: Iterable[Server], config: Config) -> list[str]:
    """Tools that look harmless, and of which neither their server nor the user has spoken."""
    spoken_for = Globs(config.risk.write)
    return [
        tool.id
        for server in servers
        for tool in server.tools
        if tool.risk == "write"
        and "readOnlyHint" not in (tool.definition.get("annotations") or {})
        and not spoken_for.match(tool.id, tool.server, tool.name)
        and looks_read_only(tool.name, tool.description, tool.input_schema)
    ]


def _fault(server: ClientServer, source: Source) -> str | None:
    try:
        resolve_entry({**server.entry, "name": server.name}, source.path.parent)
    except UnsetVariableError:
        return None  # The client may have it.
    except ValueError as error:
        return str(error)
    return None


def _carry_rules(server: ClientServer, name: str, rules: Restrictions, target: Target) -> None:
    denied = [*server.denied, *tools_under(rules.denied, server.name)]
    target.add_globs("gating", "always_exclude", (tool_glob(name, tool) for tool in denied))
    # Of our three call tools, this is the one that a user leaves on "ask".
    asked = tools_under(rules.asked, server.name)
    target.add_globs("risk", "destructive", (tool_glob(name, tool) for tool in asked))
    if server.allowed not in (None, ["*"]):
        target.allow_only(name, server.allowed or [])
