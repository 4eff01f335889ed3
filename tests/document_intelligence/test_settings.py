"""Model selection from settings."""

import pytest

from pipeline.document_intelligence.model_selection import list_configured_models
from shared.errors import MisconfiguredError
from shared.settings import load_settings

ENDPOINT = {"MAILROOM_DI_ENDPOINT": "https://papers.example/"}


def test_service_is_disabled_without_endpoint():
    assert (
        load_settings({"MAILROOM_DI_KEY": "k", "MAILROOM_DI_MODE": "always"}).intelligence is None
    )


@pytest.mark.parametrize(
    ("environment", "expected_models"),
    [
        ({}, ["prebuilt-read", "prebuilt-invoice"]),
        ({"MAILROOM_DI_USE": "Read"}, ["prebuilt-read"]),
        ({"MAILROOM_DI_USE": "none", "MAILROOM_DI_CLASSIFIER": "sorter"}, ["sorter"]),
        ({"MAILROOM_DI_MODELS": "Invoices = Ours, permit=p1"}, ["prebuilt-read", "Ours", "p1"]),
    ],
)
def test_settings_select_models(environment, expected_models):
    service_settings = load_settings(
        ENDPOINT | environment | {"MAILROOM_DI_KEY": "secret"}
    ).intelligence

    assert [model.id for model in list_configured_models(service_settings)] == expected_models
    assert not service_settings.always
    assert "secret" not in repr(service_settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAILROOM_DI_ENDPOINT", "http://papers.example"),
        ("MAILROOM_DI_MODE", "sometimes"),
        ("MAILROOM_DI_USE", "read,invoice"),
        ("MAILROOM_DI_MODELS", "permit"),
        ("MAILROOM_DI_MODELS", "permit=p1,permit=p2"),
        ("MAILROOM_DI_MODELS", "permit=my model"),
        ("MAILROOM_DI_CLASSIFIER", "a/b"),
        ("MAILROOM_DI_MIN_CONFIDENCE", "80"),
    ],
)
def test_error_names_invalid_setting(name, value):
    with pytest.raises(MisconfiguredError, match=name):
        load_settings(ENDPOINT | {name: value})
