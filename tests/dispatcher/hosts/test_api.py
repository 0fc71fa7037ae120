import asyncio
import inspect
import subprocess
import sys
from dataclasses import fields

import pytest

from dispatcher import Tree, adispatch, dispatch
from dispatcher.hosts.api import Options
from dispatcher.run.order import Order
from dispatcher.run.request import ChildOptions


def test_the_types_that_an_editor_shows_list_every_keyword():
    of_a_child = {field.name for field in fields(Order)}
    assert ChildOptions.__optional_keys__ == of_a_child
    assert Options.__optional_keys__ == {*of_a_child, *inspect.signature(Tree).parameters, "config"}


def test_a_misspelled_keyword_is_named_before_anything_starts(agent, events, new_tree):
    with pytest.raises(TypeError, match="Did you mean 'max_usd'"):
        dispatch(agent, "Go.", events=events, maxusd=1)
    with pytest.raises(TypeError, match="Did you mean 'limits'"):
        asyncio.run(adispatch(agent, "Go.", events=events, limit=None))
    assert not events.exists()
    with new_tree() as tree, pytest.raises(TypeError, match="Did you mean 'invoker'"):
        tree.dispatch(agent, "Go.", invokr=str)


def test_the_built_in_turn_needs_no_model_sdk():
    code = "import sys, dispatcher.hosts.turn; sys.exit('openai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
