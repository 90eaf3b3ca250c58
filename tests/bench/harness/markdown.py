"""The parts of which render.py builds its Markdown tables."""

from collections.abc import Callable, Iterable

from .report import Record, caveats, figure, goal, is_short

UNITS = {"us": " µs", "/s": "/s", "%": "%"}


def table(heading: list[str], rows: Iterable[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    padded = (line + [""] * (len(heading) - len(line)) for line in lines)
    return "\n".join("| " + " | ".join(line) + " |" for line in padded)


def amount(record: Record, key: str) -> str:
    if record.get(key) is None:
        return ""
    return figure(record[key]) + UNITS.get(record["unit"], f" {record['unit']}")


def comparison(records: list[Record], extras: dict[str, Callable[[Record], str]]) -> str:
    def row(r: Record) -> list[str]:
        if r.get("error"):
            return [r["case"], "**failed**: " + r["error"].replace("|", "/")]
        target = goal(r).replace("<", "≤ ") + (", **not met**" if is_short(r) else "")
        ratio = figure(r["ratio"]) if r["ratio"] else ""
        common = [r["case"], amount(r, "ours"), r["peer_name"] or "", amount(r, "peer")]
        return [*common, ratio, target, *(extra(r) for extra in extras.values())]

    return table(["case", "ours", "against", "peer", "ratio", "target", *extras], map(row, records))


def optional(*keys: str) -> Callable[[Record], str]:
    return lambda r: " / ".join(figure(r[key]) for key in keys if r.get(key) is not None)


def notes(record: Record) -> str:
    return "; ".join(caveats(record)).replace("|", "/")
