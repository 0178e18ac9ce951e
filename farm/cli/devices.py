"""`farm devices`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from farm.cli import options
from farm.records.devices import DeviceInfo

if TYPE_CHECKING:
    from farm.store import Store
    from farm.workflows.doctor.device_list import Entry

_NAMELESS = DeviceInfo("", "", None)


@click.group("devices", invoke_without_command=True)
@click.option(
    "--server",
    "servers",
    multiple=True,
    metavar="HOST:PORT",
    help="List this adb server's phones instead. Repeats.",
)
@options.db
@options.as_json
@click.pass_context
def command(
    context: click.Context, servers: tuple[str, ...], db: str | None, as_json: bool
) -> None:
    """List the devices and how they are. The subcommands change what the database says of one."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"db": db}}
        return
    from farm.cli.output import print_json
    from farm.devices.adb.server import Server
    from farm.store import Store
    from farm.workflows.doctor.device_list import list_devices

    asked = [Server.at(address) for address in servers] or [Server.default()]
    with Store.existing(db) as store:
        entries, faults = list_devices(asked, store)
    if as_json:
        print_json({"devices": [_document(entry) for entry in entries], "problems": faults})
    else:
        _show(entries, faults)
    context.exit(3 if faults and servers else 0)


def _document(entry: "Entry") -> dict[str, Any]:
    service = entry.service
    return {
        **asdict(entry.info or _NAMELESS),
        "serial": entry.serials[0],
        "serials": entry.serials,
        "state": entry.state,
        "advice": entry.advice,
        "service": service.state,
        "reason": service.reason,
        "until": service.until and service.until.isoformat(),
        "tags": service.tags,
        "last_contact": service.last_contact and service.last_contact.isoformat(),
        "health": asdict(entry.health),
    }


def _show(entries: "list[Entry]", faults: list[str]) -> None:
    from farm.cli import summary

    table = summary.table("Serial", "State", "Model", "Chip", "Android", "Health", "Tags", "Id")
    for entry in entries:
        info, service = entry.info or _NAMELESS, entry.service
        state = {"in": entry.state, "out": "out of service"}.get(service.state, service.state)
        table.add_row(
            "\n".join(entry.serials),
            state,
            f"{info.model} (simulated)" if info.simulated else info.model,
            info.chip,
            info.android,
            ", ".join(_health(entry)),
            ", ".join(service.tags),
            info.id,
        )
    console = summary.console()
    console.print(table)
    remarks = [f"{entry.serials[0]}: {text}" for entry in entries for text in _remarks(entry)]
    if all(entry.state == "absent" or entry.serials == ("host",) for entry in entries):
        remarks.append("No phone is attached. To measure on this machine, use `--device host`.")
    if lines := [*faults, *remarks]:
        console.print("\n" + "\n".join(lines), soft_wrap=True)


def _health(entry: "Entry") -> Iterator[str]:
    health = entry.health
    if health.temperature_c is not None:
        yield f"{health.temperature_c:.0f} °C"
    if health.thermal_status:
        yield f"thermal status {health.thermal_status}"
    if health.battery_percent is not None:
        yield f"battery {health.battery_percent:.0f}%"


def _remarks(entry: "Entry") -> Iterator[str]:
    from farm.reports import units

    service = entry.service
    if entry.advice:
        yield entry.advice
    if entry.state == "absent" and entry.info and service.last_contact:
        yield f"Last seen {units.moment(service.last_contact)} on {entry.info.host}."
    if service.state != "in" and entry.info:
        why = service.reason.rstrip(".") or "No reason was given"
        again = f" It is tried again after {units.moment(service.until)}." if service.until else ""
        yield f"{why}.{again} `farm devices in {entry.info.id}` puts it back now."


@contextmanager
def _on_record(name: str, db: str | None) -> "Iterator[tuple[Store, DeviceInfo]]":
    from farm.store import Store, devices
    from farm.workflows.doctor.device_list import resolve

    with Store.existing(db) as existing:
        info = resolve(name, existing)
    with Store.open(db) as store:
        devices.add(store, [info])
        yield store, info


_name = click.argument("name", metavar="DEVICE")
_tags = click.argument("tags", nargs=-1, required=True, metavar="TAG...")


@command.command("out")
@_name
@click.option("--reason", default="", metavar="TEXT", help="Shown wherever the device is left out.")
@options.db
def take_out(name: str, reason: str, db: str | None) -> None:
    """Take a device out of service."""
    from farm.store import devices

    with _on_record(name, db) as (store, info):
        devices.set_state(store, info.id, "out", reason)
    click.echo(f"{info.serial} is out of service. `farm devices in {info.id}` puts it back.")


@command.command("in")
@_name
@options.db
def put_back(name: str, db: str | None) -> None:
    """Put a device back in service, or end its quarantine."""
    from farm.store import devices

    with _on_record(name, db) as (store, info):
        devices.set_state(store, info.id, "in")
    click.echo(f"{info.serial} is in service.")


@command.command("tag")
@_name
@_tags
@options.db
def tag(name: str, tags: tuple[str, ...], db: str | None) -> None:
    """Give a device tags, by which suites select it."""
    _retag(name, db, added=tags)


@command.command("untag")
@_name
@_tags
@options.db
def untag(name: str, tags: tuple[str, ...], db: str | None) -> None:
    """Take tags off a device."""
    _retag(name, db, removed=tags)


def _retag(
    name: str, db: str | None, added: tuple[str, ...] = (), removed: tuple[str, ...] = ()
) -> None:
    from farm.records.errors import UsageError, nearest
    from farm.store import devices

    if not all(word.strip() for word in added):
        raise UsageError("A tag cannot be empty.")
    with _on_record(name, db) as (store, info):
        before = devices.service(store, info.id).tags
        for word in set(removed) - set(before):
            raise UsageError(f"{info.serial} has no tag {word!r}. {nearest(word, before)}")
        after = sorted({*before, *added} - set(removed))
        devices.set_tags(store, info.id, after)
    click.echo(f"Tags of {info.serial}: {', '.join(after) or 'none'}")
