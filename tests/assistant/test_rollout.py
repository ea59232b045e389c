import json

import onnxruntime
import pytest

from memadapters import GateError, MemAdaptersWarning, MemoryLayer
from memadapters.testing import WordEmbedder

QUERY, at = WordEmbedder.QUERY, WordEmbedder.text_at


@pytest.fixture(autouse=True)
def _stored(layer):
    layer.add_many([at(0.9, "secret harmful"), at(0.5, "secret doubtful"), at(0.1, "secret")], user_id="u")


@pytest.mark.parametrize("gate", ["scripted", "caution", "drop-all"])
@pytest.mark.parametrize("options", [{}, {"threshold": 0.3}, {"max_tokens": 60}])
def test_shadow_mode_delivers_as_with_no_gate(make_layer, gate, options):
    shadowed = make_layer(gate={"name": gate, "mode": "shadow"}).recall(QUERY, user_id="u", **options)
    assert "harmful" in shadowed.context
    assert shadowed.context == make_layer(gate={"name": "none"}).recall(QUERY, user_id="u", **options).context


def test_shadow_mode_records_the_gates_decisions(make_layer, layer):
    shadowed, enforced = make_layer(gate={"mode": "shadow"}), layer.recall(QUERY, user_id="u")
    assert enforced.shadow is None
    assert shadowed.recall(QUERY, user_id="u").shadow == enforced.decisions
    screened = shadowed.screen(QUERY, ["so harmful"])
    assert (screened.decisions[0].action, screened.shadow[0].action) == ("keep", "drop")


def test_a_failing_gate_raises_by_default(layer):
    with pytest.raises(GateError, match="on_error"):
        layer.recall("fail", user_id="u")


@pytest.mark.parametrize(
    ("gate", "delivers"),
    [({"on_error": "pass"}, True), ({"on_error": "drop"}, False), ({"mode": "shadow"}, True)],
)
def test_a_tolerated_failure_warns_and_keeps_pinned_rules(make_layer, gate, delivers):
    layer = make_layer(gate=gate)
    layer.add("Be brief.", user_id="u", pinned=True)
    with pytest.warns(MemAdaptersWarning, match="the gate broke"):
        recall = layer.recall("fail", user_id="u")
    assert ("secret" in recall.context) == delivers
    assert "Be brief." in recall.context
    assert {item.code for item in recall.shadow or recall.decisions} == {"gate_error", "pinned"}


def test_the_summary_holds_no_user_text(make_layer):
    layer = make_layer(gate={"mode": "shadow"})
    layer.feedback("secret", user_id="u", category="secret", accepted=False)
    summary = layer.recall("secret", user_id="u").summary()
    assert "secret" not in json.dumps(summary)
    assert (summary["codes"], summary["shadow"]["codes"]) == ({"ungated": 4}, {"belief": 2, "fact": 2})
    assert summary["timings_ms"]["total"] >= summary["timings_ms"]["gate"] > 0


def test_warmup_loads_every_model_with_the_thread_cap(monkeypatch):
    threads, real = [], onnxruntime.InferenceSession

    def session(model, options, **others):
        threads.append(options.intra_op_num_threads)
        return real(model, options, **others)

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    with MemoryLayer({"backend": {"path": "real"}, "embedder": {"threads": 1}}) as layer:
        assert threads == []
        layer.warmup()
        loaded = list(threads)
        layer.add("Allergic to shellfish.", user_id="u")
        layer.recall("What should I cook?", user_id="u")
    assert set(loaded) == {1}
    assert threads == loaded
