from hypothesis import example, given
from hypothesis import strategies as st

from memadapters.backends.native import escaping

ids = st.one_of(
    st.text(),
    st.text("0a2 *", max_size=4).map("memadapters_escaped_".__add__),
    st.text().map(escaping.escape_id),
)


@given(ids)
@example("*")
@example("memadapters_escaped_2a")
def test_an_escaped_id_is_one_that_mem0_keeps_and_reads_back(value):
    escaped = escaping.escape_id(value)
    assert escaping.unescape_id(escaped) == value
    assert escaped.split() == [escaped] and escaped != "*"


def test_ordinary_ids_are_not_escaped():
    ordinary = ["alice", "Alice", "a@b.example", "../x", "王芳", "42"]
    assert [escaping.escape_id(value) for value in ordinary] == ordinary


def test_a_plain_id_that_only_looks_escaped_reads_as_it_is():
    for stored in ("memadapters_escaped_zz", "memadapters_escaped_616e6e"):
        assert escaping.unescape_id(stored) == stored


@given(st.text(), st.text())
def test_derived_ids_are_uuids_that_keep_the_user_and_id_apart(user_id, memory_id):
    derived = escaping.derived_id(user_id, "x" + memory_id)
    assert escaping.is_uuid(derived) and escaping.is_derived_id(derived)
    assert derived != escaping.derived_id(user_id + "x", memory_id)
