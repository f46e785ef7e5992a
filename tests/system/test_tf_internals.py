"""TensorFlow's private names: this release has them all, and we get by without them."""

from contextlib import closing
from pkgutil import resolve_name

import pytest

from rlrepro.core.compiler import Compiler
from rlrepro.system import tf_internals
from rlrepro.system.runtime import eager, tf


@pytest.fixture
def notes(monkeypatch):
    tf.constant(0)
    seen = []
    monkeypatch.setattr(tf_internals, "_note", lambda name, loss: seen.append(name))
    return seen


def use_them_all():
    with closing(Compiler(xla=False)) as compiler:
        assert compiler(lambda x, y: (x + y, x * y))(2.0, 3.0) == (5, 6)
    with tf.Graph().as_default(), eager():
        eager_within = tf.executing_eagerly()
    tf_internals.global_seed()
    return eager_within


def test_this_tensorflow_has_every_name(notes):
    assert use_them_all()
    assert notes == []


def test_without_them_programs_still_run_and_each_loss_is_noted(notes, monkeypatch):
    def public_only(name):
        if name.startswith("tensorflow.") or "._" in name:
            raise ImportError(name)
        return resolve_name(name)

    monkeypatch.setattr(tf_internals, "resolve_name", public_only)
    use_them_all()
    for word in ("_make_callable_from_options", "_pywrap_tf_session", "tf2", "global_seed"):
        assert any(word in name for name in notes)


def test_without_the_switch_in_cpp_a_session_still_opens(notes, monkeypatch):
    monkeypatch.setattr(tf_internals, "_SHARES_THREAD_POOL", "renamed")
    use_them_all()
    assert notes == ["use_global_threadpool_"]
