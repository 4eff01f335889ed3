"""Select the Document Intelligence model for each purpose from the settings."""

from typing import Literal, NamedTuple

from pipeline.domain.document_types import normalize_type_name
from shared.settings import DocumentIntelligenceSettings


class Model(NamedTuple):
    purpose: Literal["read", "classify", "extract"]
    id: str
    # Name of the setting that selected the model, for error messages.
    setting: str


def get_read_model(service_settings: DocumentIntelligenceSettings | None) -> Model | None:
    if service_settings and "read" in service_settings.uses:
        return Model("read", "prebuilt-read", "MAILROOM_DI_USE")
    return None


def get_classifier_model(service_settings: DocumentIntelligenceSettings | None) -> Model | None:
    if service_settings and service_settings.classifier:
        return Model("classify", service_settings.classifier, "MAILROOM_DI_CLASSIFIER")
    return None


def get_extraction_model(
    service_settings: DocumentIntelligenceSettings | None, document_type: str
) -> Model | None:
    if service_settings is None:
        return None
    for name, model_id in service_settings.models.items():
        if normalize_type_name(name) == document_type:
            return Model("extract", model_id, "MAILROOM_DI_MODELS")
    if document_type == "invoice" and "invoices" in service_settings.uses:
        return Model("extract", "prebuilt-invoice", "MAILROOM_DI_USE")
    return None


def list_configured_models(service_settings: DocumentIntelligenceSettings) -> list[Model]:
    document_types = ("invoice", *map(normalize_type_name, service_settings.models))
    models = (
        get_read_model(service_settings),
        get_classifier_model(service_settings),
        *(
            get_extraction_model(service_settings, document_type)
            for document_type in document_types
        ),
    )
    return [model for model in dict.fromkeys(models) if model]
