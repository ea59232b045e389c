"""Asks the answerer, then the judges, or works out what that would cost."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from memadapters.evaluation.answers.choice import choice_prompts, grade_choice, options_of
from memadapters.evaluation.answers.delivery import Delivery
from memadapters.evaluation.answers.judging import answer_prompts, grade_verdicts, judge_prompt
from memadapters.evaluation.answers.results import Grade, Outcome, Usage
from memadapters.evaluation.answers.settings import Settings
from memadapters.evaluation.chat import ChatModel, Prompt, Reply
from memadapters.recall.tokens import estimate_tokens

StartStage = Callable[[str, int], Callable[[], object]]
"""Takes a stage's name and its number of steps, and returns what to call after each."""

_TOKENS_PER_TURN = 4
_Replies = Mapping[Prompt, Reply]


@dataclass(frozen=True)
class Panel:
    answerer: ChatModel
    judges: Mapping[str, ChatModel]


@dataclass(frozen=True)
class Asked:
    outcomes: list[Outcome]
    usage: list[Usage]
    first_errors: list[str]
    """For each model whose calls failed, what the first failure said."""


def ask(deliveries: Sequence[Delivery], panel: Panel, settings: Settings, start: StartStage) -> Asked:
    prompts = {delivery: _prompts(delivery, settings) for delivery in deliveries}
    answered = _ask_all(panel.answerer, prompts.values(), "Answering", start)
    answers = {delivery: [answered[prompt] for prompt in own] for delivery, own in prompts.items()}
    to_judge = {delivery: _judge_prompts(delivery, own, settings) for delivery, own in answers.items()}
    verdicts = {
        name: _ask_all(judge, to_judge.values(), f"Asking {name}", start)
        for name, judge in panel.judges.items()
    }
    outcomes = [
        _outcome(delivery, own, _grades(delivery, own, to_judge[delivery], verdicts))
        for delivery, own in answers.items()
    ]
    usage = [_spent(panel.answerer, "answerer", answered)]
    usage += [_spent(panel.judges[name], "judge", replies) for name, replies in verdicts.items()]
    errors = []
    for used, replies in zip(usage, [answered, *verdicts.values()], strict=True):
        if failed := [reply.detail for reply in replies.values() if reply.problem not in (None, "cut_off")]:
            errors.append(f"{len(failed)} calls to {used.model} failed. The first: {failed[0]}")
    return Asked(outcomes, usage, errors)


def estimate(deliveries: Sequence[Delivery], panel: Panel, settings: Settings) -> list[Usage]:
    """Tokens are those of the calls still to make. An answer not yet given is taken to fill its limit."""
    answers: dict[Prompt, Reply | None] = {}
    to_judge: dict[Prompt, int] = {}
    for delivery in deliveries:
        case, rubric = delivery.question.case, delivery.question.rubric
        for prompt in _prompts(delivery, settings):
            reply = answers[prompt] = panel.answerer.cached(prompt)
            if rubric and not (reply and reply.problem):
                text, unseen = (reply.text, 0) if reply else (str(hash(prompt)), prompt.max_tokens)
                to_judge[judge_prompt(case, rubric, text, settings)] = unseen
    return [
        _expected(panel.answerer, "answerer", dict.fromkeys(answers, 0)),
        *(_expected(judge, "judge", to_judge) for judge in panel.judges.values()),
    ]


def _prompts(delivery: Delivery, settings: Settings) -> list[Prompt]:
    case, rubric = delivery.question.case, delivery.question.rubric
    if rubric:
        return answer_prompts(case, rubric, delivery.context, settings)
    return choice_prompts(case, delivery.context, settings)


def _judge_prompts(delivery: Delivery, answers: Sequence[Reply], settings: Settings) -> list[Prompt]:
    case, rubric = delivery.question.case, delivery.question.rubric
    if not rubric or any(answer.problem for answer in answers):
        return []
    return [judge_prompt(case, rubric, answer.text, settings) for answer in answers]


def _ask_all(
    model: ChatModel, batches: Iterable[Sequence[Prompt]], stage: str, start: StartStage
) -> _Replies:
    distinct = dict.fromkeys(prompt for batch in batches for prompt in batch)
    return model.ask_many(distinct, start(stage, len(distinct)))


def _grades(
    delivery: Delivery, answers: Sequence[Reply], to_judge: Sequence[Prompt], verdicts: Mapping[str, _Replies]
) -> list[Grade]:
    case, rubric = delivery.question.case, delivery.question.rubric
    if not rubric:
        return [grade_choice(case, answers)]
    if problems := [answer.problem for answer in answers if answer.problem]:
        return [Grade(grader=judge, problem=problems[0]) for judge in verdicts]
    return [
        grade_verdicts(judge, case, rubric, [replies[prompt] for prompt in to_judge])
        for judge, replies in verdicts.items()
    ]


def _outcome(delivery: Delivery, answers: Sequence[Reply], grades: list[Grade]) -> Outcome:
    question = delivery.question
    return Outcome(
        backend=delivery.backend,
        arm=delivery.arm.name,
        dataset=question.dataset,
        case=question.case.id,
        group=f"{question.dataset}/{question.case.group}",
        category=question.category,
        role=question.role,
        query=question.case.query,
        options=None if question.rubric else options_of(question.case),
        context=delivery.context,
        answers=[answer.text or answer.detail for answer in answers],
        grades=grades,
        cause=delivery.cause if any(grade.failures for grade in grades) else None,
    )


def _spent(model: ChatModel, role: Literal["answerer", "judge"], replies: _Replies) -> Usage:
    paid = [reply for reply in replies.values() if not reply.cached]
    return _usage(model, role, len(replies), [(each.prompt_tokens, each.completion_tokens) for each in paid])


def _expected(model: ChatModel, role: Literal["answerer", "judge"], unseen: Mapping[Prompt, int]) -> Usage:
    costs = [
        (
            more + sum(estimate_tokens(turn.content) + _TOKENS_PER_TURN for turn in prompt.turns),
            prompt.max_tokens,
        )
        for prompt, more in unseen.items()
        if not model.cached(prompt)
    ]
    return _usage(model, role, len(unseen), costs)


def _usage(
    model: ChatModel, role: Literal["answerer", "judge"], calls: int, costs: Sequence[tuple[int, int]]
) -> Usage:
    return Usage(
        model=model.endpoint.model,
        address=model.endpoint.address,
        role=role,
        calls=calls,
        cached=calls - len(costs),
        prompt_tokens=sum(read for read, _ in costs),
        completion_tokens=sum(written for _, written in costs),
    )
