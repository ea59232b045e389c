"""Writes a probe's report, results and log."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Any

from markupsafe import Markup

from memadapters.evaluation.probe.results import Probe
from memadapters.evaluation.probe.scenario import ForgettingCheck
from memadapters.evaluation.report.page import write_json, write_page

_QUOTED = re.compile("(?<=“)([^”]*)(?=”)")


def write_files(folder: Path, probe: Probe) -> None:
    write_json(folder / "results.json", as_data(probe))
    write_page(
        folder / "report.html",
        "probe/report.html",
        probe=probe,
        notes=notes(probe),
        duration=duration,
        isolated=_with_quotes_isolated,
    )


def as_data(probe: Probe) -> dict[str, Any]:
    return {
        "scored": probe.scored,
        "finished": probe.is_finished,
        "summaries": [probe.summary(scenario) for scenario in probe.scenarios],
        "notes": notes(probe),
        **probe.model_dump(exclude={"runs"}),
        "log": probe.log,
    }


def notes(probe: Probe) -> list[str]:
    found, log = [], probe.log
    if not probe.is_finished and not probe.paused_at:
        found.append("The probe was stopped part-way. Run it again for the checks that are waiting.")
    elif not probe.is_finished:
        found.append("The probe is paused before the new conversation.")
    elif probe.paused_at and probe.resumed_at:
        found.append(f"It was paused for {duration((probe.resumed_at - probe.paused_at).total_seconds())}.")
    if probe.answerer is None:
        found.append("No model answered: these scores are of the context that a model would get.")
    elif probe.answerer.temperature == 0:
        found.append("At temperature 0, the runs' answers are likely to repeat each other.")
    if any(isinstance(step, ForgettingCheck) for scenario in probe.scenarios for step in scenario.step):
        found.append(
            "Absence from an answer or a context doesn't prove erasure: "
            "the text may remain in files, backups or a provider's logs."
        )
    if any(decision.code == "unjudged" for entry in log for decision in entry.decisions):
        found.append('The English gate left text unjudged. Set language = "multilingual" under [gate].')
    if len({entry.settings["gate_version"] for entry in log}) > 1:
        found.append("The gate's weights changed during the pause.")
    return found


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def _with_quotes_isolated(sentence: str) -> Markup:
    """Two right-to-left quotations in an English sentence would otherwise swap places."""
    parts = enumerate(_QUOTED.split(sentence))
    return Markup().join(Markup("<bdi>{}</bdi>").format(part) if at % 2 else part for at, part in parts)
