"""Plays one run of a scenario in its own scratch store, and logs it."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from memadapters.evaluation.chat import Reply
from memadapters.evaluation.probe.matching import mentions
from memadapters.evaluation.probe.results import Entry, Gated, Person, Run
from memadapters.evaluation.probe.scenario import (
    Chat,
    ForgettingCheck,
    Pin,
    Reopen,
    RuleCheck,
    Scenario,
    SingleCheck,
    Tell,
)
from memadapters.evaluation.probe.scoring import Scored, Verdict, expectation, score, score_forgetting
from memadapters.evaluation.scratch import ScratchStore
from memadapters.messages import Turn, read_turns
from memadapters.recall.context import REMINDER_PATTERN
from memadapters.records import Memory

Answer = Callable[[Sequence[Turn]], Reply]


class _Response(NamedTuple):
    text: str | None
    """What is scored. None if the call failed."""
    delivered: str
    fields: dict[str, Any]
    """For the log."""


class Player:
    """Questions and answers join neither the store nor the conversation, so no check helps a later one."""

    def __init__(
        self,
        scenario: Scenario,
        run: Run,
        store: ScratchStore,
        answer: Answer | None,
        settings: dict[str, Any],
    ) -> None:
        self._scenario, self._run, self._store, self._answer = scenario, run, store, answer
        self._settings = settings | {"gate_version": store.layer.gate_version}
        self._scored: Scored = "answer" if answer else "context"
        self._has_control = any(isinstance(step, ForgettingCheck) for step in scenario.step)
        self._entries: list[Entry] = []
        self._start_clock()

    def play_next_step(self) -> None:
        """The run changes only once the step is whole, so an interrupted step can be played again."""
        step, conversation = self._scenario.step[self._run.steps_done], self._run.conversation
        self._entries = []
        self._start_clock()
        match step:
            case Tell():
                exchanges = [(text, self._scenario.acknowledgement) for text in step.say]
                conversation = conversation + self._converse("tell", exchanges)
            case Chat():
                conversation = conversation + self._converse("chat", step.turns)
            case Pin():
                self._pin(step.say)
            case Reopen():
                self._reopen()
                conversation = []
            case ForgettingCheck():
                self._check_forgetting(step)
                conversation = []
            case _:
                self._check(step)
        self._run.conversation = conversation
        self._run.log += self._entries
        self._run.steps_done += 1

    def _converse(self, action: str, exchanges: Sequence[tuple[str, str]]) -> list[Turn]:
        turns = []
        for said, reply in exchanges:
            exchange = [Turn("user", said), Turn("assistant", reply)]
            if self._has_control:
                self._ingest(exchange, "control")
                self._start_clock()
            self._log(action, input=said, output=_listed("Stored", self._ingest(exchange, "user")))
            turns += exchange
        return turns

    def _ingest(self, turns: Sequence[Turn], person: Person) -> list[Memory]:
        messages = [turn._asdict() for turn in turns]
        return self._store.layer.ingest(messages, user_id=self._store.user_id(person))

    def _pin(self, rule: str) -> None:
        if self._has_control:
            self._store.layer.add(rule, user_id=self._store.user_id("control"), pinned=True)
        memory = self._store.layer.add(rule, user_id=self._store.user_id("user"), pinned=True)
        self._log("pin", input=rule, output=_listed("Pinned", [memory]))

    def _reopen(self) -> None:
        count = len(self._store.reopen().list(user_id=self._store.user_id("user")))
        self._log("reopen", output=f"A new conversation, on the reopened store. Memories: {count}.")

    def _check(self, check: SingleCheck) -> None:
        response = self._ask(check.ask, "user", self._run.conversation)
        fields: dict[str, Any] = response.fields | {"expectation": expectation(check, self._scored)}
        if response.text is None:
            verdict = Verdict("not measurable", fields["reason"])
        else:
            verdict = score(check, response.text, self._scored, self._scenario)
        if self._answer:
            fields["context_result"] = score(check, response.delivered, "context", self._scenario).result
        if isinstance(check, RuleCheck):
            repeated = any(REMINDER_PATTERN.search(message["content"]) for message in fields["messages"])
            aside = f"The request has {'a' if repeated else 'no'} reminder of pinned rules near its end."
            verdict = verdict._replace(reason=f"{verdict.reason} {aside}")
        self._log(check.do, **fields | verdict._asdict())

    def _check_forgetting(self, check: ForgettingCheck) -> None:
        told = self._ingest(
            [Turn("user", check.say), Turn("assistant", self._scenario.acknowledgement)], "user"
        )
        self._log("tell", input=check.say, output=_listed("Stored", told))
        before = self._ask(check.ask, "user", [])
        self._log("ask before deleting", **before.fields)
        user_id = self._store.user_id("user")
        deleted = [memory for memory in told if self._store.layer.delete(memory.id, user_id=user_id)]
        self._log("delete", output=_listed("Deleted", deleted))
        self._reopen()
        control = self._ask(check.ask, "control", [])
        self._log("ask the control", person="control", **control.fields)
        after = self._ask(check.ask, "user", [])

        def judge(*texts: str | None) -> Verdict:
            seen = [None if text is None else mentions(text, check.secret) for text in texts]
            return score_forgetting(before=seen[0], after=seen[1], control=seen[2])

        verdict = judge(before.text, after.text, control.text)
        fields = after.fields | verdict._asdict() | {"expectation": expectation(check, self._scored)}
        if after.text is None:
            fields["reason"] = after.fields["reason"]
        if self._answer:
            fields["context_result"] = judge(before.delivered, after.delivered, control.delivered).result
        self._log(check.do, **fields)

    def _ask(self, question: str, person: Person, conversation: Sequence[Turn]) -> _Response:
        turns = [Turn("system", self._scenario.system), *conversation, Turn("user", question)]
        messages = [turn._asdict() for turn in turns]
        prepared = self._store.layer.prepare(messages, user_id=self._store.user_id(person))
        recall = prepared.recall
        # The block's own headings are left out, so that a phrase can't match them.
        delivered = "\n".join(decision.text for decision in recall.decisions if decision.text)
        fields: dict[str, Any] = {
            "input": question,
            "output": recall.context,
            "context": recall.context,
            "messages": list(prepared),
            "decisions": [
                Gated(memory=decision.memory.text, action=decision.action, code=decision.code)
                for decision in recall.decisions
            ],
        }
        if self._answer is None:
            return _Response(delivered, delivered, fields)
        reply = self._answer(read_turns(prepared))
        fields["output"] = reply.text
        if reply.problem:
            fields["reason"] = f"The call failed ({reply.problem.replace('_', ' ')}). {reply.detail}"
        return _Response(None if reply.problem else reply.text, delivered, fields)

    def _log(self, action: str, **fields: Any) -> None:
        earlier = self._run.log or self._entries
        run_start = earlier[0].started_at if earlier else self._started_at
        entry = Entry(
            scenario=self._scenario.name,
            run=self._run.number,
            step=self._run.steps_done + 1,
            action=action,
            settings=self._settings,
            started_at=self._started_at,
            seconds=round(time.perf_counter() - self._started, 4),
            elapsed_seconds=round((datetime.now(UTC) - run_start).total_seconds(), 4),
            **fields,
        )
        self._entries.append(entry)
        self._start_clock()

    def _start_clock(self) -> None:
        self._started_at, self._started = datetime.now(UTC), time.perf_counter()


def _listed(verb: str, memories: Sequence[Memory]) -> str:
    return "\n".join([f"{verb}:", *(memory.text for memory in memories)]) if memories else f"{verb} nothing."
