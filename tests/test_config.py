"""The config file."""

import tomllib
from pathlib import Path

import msgspec
import pytest

from dshwatch.config import Config, read_config
from dshwatch.errors import UsageError

EXAMPLE = Path(__file__).parents[1] / "config.example.toml"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "config.toml").write_bytes(text.encode(encoding))
        return read_config(tmp_path / "config.toml", required=True)

    return read


def test_the_example_shows_every_default():
    shown = tomllib.loads(EXAMPLE.read_text("utf-8"))
    assert read_config(EXAMPLE, required=True) == Config()
    for name, section in msgspec.to_builtins(Config()).items():
        assert {key for key, value in (section or {}).items() if value is not None} == set(
            shown.get(name, ())
        )


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('[daemon]\nlog_level = "loud"', 'one of "debug", "info", "warning", "error"'),
        ('[jobs]\nauto_run = "yes"', '`jobs.auto_run` is "yes", but must be true or false'),
        ("[mirror]\nkeep_days = -1", "a number at least 0 and at most 36500"),
        ('[mirror]\nmin_free_bytes = "2 GB"', "a whole number at least 0"),
        ('[notify]\ncommand = "my-pager"', "a list of words"),
        ("home = 2026-01-01", "text in quotes"),
        ("[mirror]\nkeep = 3", "enabled, keep_days, min_free_bytes"),
        ('log_level = "info"', r"belongs under \[daemon\]"),
        ("[mirror]\nhome = '/x'", "belongs at the top"),
        ("mirror = false", r"write \[mirror\]"),
        ("[jobs]\nauto_run = True", "line 2"),
        ('home = "C:\\Users\\me\\.dsh"', r"line 1.*'C:\\Users\\me\\.dsh'"),
        ('\nhome = "D:\\temp\\new"', r"line 2.*'D:\\temp\\new'"),
        ('[notify]\ncommand = ["python", "D:\\tools\\notify.py"]', "single quotes"),
        ('home = "\\\\server\\share"', "single quotes"),
    ],
)
def test_a_mistake_is_answered_with_how_to_write_it(read, text, advice):
    with pytest.raises(UsageError, match=advice):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "gbk"])
def test_another_encoding_is_named(read, encoding):
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        read("home = 'D:\\会话'", encoding)


def test_what_people_rightly_write_is_read(read):
    assert read('[daemon]\r\nlog_level = "INFO"\r\n', "utf-8-sig") == Config()
    for text in (
        "home = 'C:\\temp'",
        'home = "C:\\\\temp"',
        '# home = "C:\\x"\nhome = \'C:\\temp\' # "D:\\y"',
    ):
        assert read(text).home == "C:\\temp"
