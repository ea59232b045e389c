"""Starts, pauses and resumes a probe."""

import tempfile
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from memadapters.config import Config
from memadapters.embedders.base import Embedder
from memadapters.embedders.pool import EmbedderPool
from memadapters.errors import InputError, MemAdaptersError
from memadapters.evaluation.chat import ChatModel, Endpoint, Prompt
from memadapters.evaluation.probe.output import write_files
from memadapters.evaluation.probe.pausing import PauseFolder, State
from memadapters.evaluation.probe.playing import Answer, Player
from memadapters.evaluation.probe.results import Answerer, Probe, Run
from memadapters.evaluation.probe.scenario import Reopen, Scenario
from memadapters.evaluation.provenance import Provenance
from memadapters.evaluation.report.page import prepare_folder
from memadapters.evaluation.scratch import ScratchStore


@dataclass(frozen=True, kw_only=True)
class Prober:
    """Holds what may differ between a pause and its resumption. The probe itself holds the rest."""

    out: Path
    config_path: Path | None = None
    base_url: str | None = None
    timeout: float = Endpoint.timeout
    retries: int = Endpoint.retries
    embedder: Embedder | None = None
    on_progress: Callable[[int, int], object] = lambda done, total: None

    def start(
        self, scenarios: Sequence[Scenario], answerer: Answerer | None, *, runs: int = 3, pause: bool = False
    ) -> Probe:
        config, folder = Config.load(self.config_path), PauseFolder(self.out)
        if pause and all(_pause_point(scenario) == len(scenario.step) for scenario in scenarios):
            raise InputError('--pause stops before a step with do = "reopen", and there is none. Add one.')
        probe = Probe(
            provenance=Provenance.of(config),
            answerer=answerer,
            scenarios=list(scenarios),
            runs=[Run(scenario=each.name, number=at + 1) for each in scenarios for at in range(runs)],
        )
        config_path = self.config_path.absolute() if self.config_path else None
        state = State(probe=probe, token=uuid.uuid4().hex[:12], config_path=config_path)
        prepare_folder(self.out)
        with ExitStack() as stack:
            if pause:
                stack.enter_context(folder.locked())
            folder.require_unused()
            stores = folder.path if pause else Path(stack.enter_context(tempfile.TemporaryDirectory()))
            try:
                self._play(state, config, stores, pause=pause)
            except BaseException:
                # The first error is the one to report.
                with suppress(MemAdaptersError):
                    self._discard_stores(state, config, stores)
                if any(entry.result is not None for entry in probe.log):
                    write_files(self.out, probe)
                raise
            if pause:
                probe.paused_at = datetime.now(UTC)
                folder.save(state)
            else:
                stack.callback(self._discard_stores, state, config, stores)
            write_files(self.out, probe)
        return probe

    def resume(self) -> Probe:
        """Saves after each step, so that after a failure it can be resumed again."""
        folder = PauseFolder(self.out)
        folder.require_paused()
        with folder.locked():
            state = folder.load()
            probe, config = state.probe, Config.load(self.config_path or state.config_path)
            _require_same_settings(probe, config)
            for run, path in _store_folders(probe, folder.path):
                if run.steps_done < len(probe.scenario_of(run).step) and not any(path.glob("*")):
                    raise InputError(f"The store in {path} is gone. Delete {folder.path}, and start again.")
            probe.resumed_at = probe.resumed_at or datetime.now(UTC)
            self._play(state, config, folder.path, after_step=lambda: folder.save(state))
            write_files(self.out, probe)
            self._discard_stores(state, config, folder.path)
            folder.release()
        return probe

    def _play(
        self,
        state: State,
        config: Config,
        stores: Path,
        *,
        pause: bool = False,
        after_step: Callable[[], None] = lambda: None,
    ) -> None:
        probe = state.probe
        ends = {each.name: _pause_point(each) if pause else len(each.step) for each in probe.scenarios}
        total = sum(ends[run.scenario] for run in probe.runs)
        with ExitStack() as stack:
            embedder = stack.enter_context(closing(EmbedderPool(config, self.embedder))).for_retrieval()
            answer = self._connect(probe.answerer, stack) if probe.answerer else None
            settings = _settings(config, embedder, probe.answerer)
            for at, (run, path) in enumerate(_store_folders(probe, stores)):
                store = ScratchStore(config, embedder=embedder, folder=path, token=f"{state.token}-{at}")
                try:
                    player = Player(probe.scenario_of(run), run, store, answer, settings)
                    while run.steps_done < ends[run.scenario]:
                        player.play_next_step()
                        after_step()
                        self.on_progress(sum(each.steps_done for each in probe.runs), total)
                finally:
                    store.suspend()

    def _connect(self, answerer: Answerer, stack: ExitStack) -> Answer:
        endpoint = Endpoint(
            model=answerer.model,
            base_url=self.base_url,
            api_key_env=answerer.api_key_env,
            timeout=self.timeout,
            retries=self.retries,
        )
        if not self.base_url and endpoint.address != answerer.base_url:
            if "***" in answerer.base_url:
                raise InputError("The endpoint's URL holds credentials, which aren't saved. Pass --base-url.")
            endpoint = replace(endpoint, base_url=answerer.base_url)
        # No cache: each run must get answers of its own.
        model = stack.enter_context(ChatModel(endpoint))
        return lambda turns: model.ask(Prompt(tuple(turns), answerer.max_tokens, answerer.temperature))

    def _discard_stores(self, state: State, config: Config, stores: Path) -> None:
        with closing(EmbedderPool(config, self.embedder)) as pool:
            for at, (_, path) in enumerate(_store_folders(state.probe, stores)):
                if path.exists():
                    token = f"{state.token}-{at}"
                    ScratchStore(config, embedder=pool.for_retrieval(), folder=path, token=token).close()


def _store_folders(probe: Probe, stores: Path) -> list[tuple[Run, Path]]:
    return [(run, stores / f"store-{at + 1}") for at, run in enumerate(probe.runs)]


def _pause_point(scenario: Scenario) -> int:
    return next((at for at, step in enumerate(scenario.step) if isinstance(step, Reopen)), len(scenario.step))


def _settings(config: Config, embedder: Embedder, answerer: Answerer | None) -> dict[str, Any]:
    return {
        "backend": config.backend.name,
        "embedder": Path(embedder.model).name,
        "gate": config.gate.name,
        **config.gate.model_dump(include={"mode", "language", "strictness", "classifier"}),
        **config.retrieval.model_dump(include={"top_k", "threshold"}),
        **(answerer.model_dump(include={"model", "temperature", "max_tokens"}) if answerer else {}),
    }


def _require_same_settings(probe: Probe, config: Config) -> None:
    then, now = probe.provenance.config, Provenance.of(config).config
    changes = [
        f"{section}.{key} was {table.get(key)!r}"
        for section, table in then.items()
        for key in sorted(table.keys() | now.get(section, {}).keys())
        if table.get(key) != now.get(section, {}).get(key)
    ]
    if changes:
        raise InputError(f"The config has changed since the pause: {', '.join(changes)}. Change it back.")
