"""The first look, daemon, mcp and completion."""

import json
from argparse import Namespace
from importlib import resources

lazy import shtab

from dshwatch.cli import parser
from dshwatch.errors import UsageError
from dshwatch.platform import files
from dshwatch.settings import Settings
lazy from dshwatch.cli.demo import demo
lazy from dshwatch.cli.output import say
lazy from dshwatch.cli.scan import scan
lazy from dshwatch.daemon.libraries import preload
lazy from dshwatch.daemon.main import run


def first_look(settings: Settings, args: Namespace) -> int:
    """What `dshwatch` alone does."""
    if settings.home_was_named or files.is_folder(settings.home.root) or settings.state.is_dir():
        return scan(settings, args)
    say("No DeepSeek Harness sessions were found here, so this is `dshwatch demo`.")
    say("If yours lie in an unusual place, name it with --home.")
    return demo(settings, args)


def daemon(settings: Settings, args: Namespace) -> int:
    preload()
    run(settings)
    return 0


def mcp(settings: Settings, args: Namespace) -> int:
    if args.print_skill:
        print(resources.files("dshwatch.agent").joinpath("SKILL.md").read_text("utf-8"), end="")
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
    print(shtab.complete(parser.build(), args.shell))
    return 0
