"""The documentation of what `sedem_client` exports."""

import doctest
import importlib
import inspect
import re

import pytest

import sedem_client
from sedem_client import AsyncCascade, AsyncClient, Cascade, Client

EXPORTED = [getattr(sedem_client, name) for name in sedem_client.__all__]


@pytest.mark.parametrize("name", ["client", "async_client", "cascade"])
def test_the_examples_run(name, client):
    module = importlib.import_module(f"sedem_client.{name}")
    tests = [test for test in doctest.DocTestFinder().find(module) if test.examples]
    assert tests
    for test in tests:
        for example in test.examples:
            example.source = example.source.replace("127.0.0.1:50051", client.address)
        try:
            assert doctest.DocTestRunner().run(test).failed == 0
        finally:
            for client.model in set(re.findall(r'model="(\w+)"', test.docstring)):
                client.delete_model()


def undocumented(function, docstring):
    parameters = set(inspect.signature(function).parameters) - {"self"}
    return parameters - set(re.findall(r"^ +(\w+): ", docstring or "", re.MULTILINE))


@pytest.mark.parametrize("kind", [each for each in EXPORTED if inspect.isclass(each)])
def test_each_method_documents_each_parameter(kind):
    for name, method in vars(kind).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            assert method.__doc__, name
            assert not undocumented(method, method.__doc__), name


@pytest.mark.parametrize(("blocking", "twin"), [(Client, AsyncClient), (Cascade, AsyncCascade)])
def test_each_constructor_is_documented_once(blocking, twin):
    assert not undocumented(blocking, blocking.__doc__)
    assert inspect.signature(twin) == inspect.signature(blocking)
