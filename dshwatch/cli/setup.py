"""daemon, service, mcp and completion."""

import json
from argparse import Namespace
from importlib import resources

from dshwatch.cli import parser
from dshwatch.cli.output import say, suggest, warn
from dshwatch.errors import UsageError
from dshwatch.platform import locks
from dshwatch.settings import Settings


def daemon(settings: Settings, args: Namespace) -> int:
    from dshwatch.daemon.main import run

    run(settings)
    return 0


def install(settings: Settings, args: Namespace) -> int:
    from dshwatch.daemon import service

    locks.require_linux()
    if not settings.home.sessions.is_dir():
        warn(f"{settings.home.sessions} does not exist yet; the daemon will wait for it")
    path, trouble = service.install(settings)
    say(f"Wrote {path}", wrap=False)
    if trouble:
        warn(f"it is not running, because systemd could not be told: {trouble}")
        say(f"Start it with: systemctl --user enable --now {path.name}", wrap=False)
    else:
        say(f"It is running. Its log: journalctl --user -u {path.name}", wrap=False)
        suggest("see how things are: dshwatch status")
    return 0


def uninstall(settings: Settings, args: Namespace) -> int:
    from dshwatch.daemon import service

    path, trouble = service.uninstall(settings)
    if trouble:
        warn(f"systemd could not be told: {trouble}")
    say(
        f"Removed {path}; backups stay in {settings.state}" if path else "No unit is installed for this home."
    )
    return 0


def mcp(settings: Settings, args: Namespace) -> int:
    if args.print_skill:
        print(resources.files("dshwatch.agent").joinpath("SKILL.md").read_text(), end="")
    elif args.print_config:
        program, *arguments = settings.command("mcp")
        print("- insert:\n    - id: dshwatch\n      name: '@deepseek-ai/dsh-mcp-client'\n      config:")
        for key, value in (
            ("transport", "stdio"),
            ("serverName", "dshwatch"),
            ("command", program),
            ("args", arguments),
        ):
            print(f"        {key}: {json.dumps(value, ensure_ascii=False)}")
    else:
        try:
            from dshwatch.agent.server import serve
        except ModuleNotFoundError as error:
            raise UsageError('the agent tool is an extra: install dshwatch again as ".[mcp]"') from error
        serve(settings)
    return 0


def completion(settings: Settings, args: Namespace) -> int:
    import shtab

    print(shtab.complete(parser.build(), args.shell))
    return 0
