"""The built-in types, and the synthetic specimens used until a user supplies real examples."""

from pathlib import Path

from pipeline.domain.document_types import Example, TypeDefinition
from pipeline.engines.catalog.definition_parser import parse_definition, parse_values
from shared.storage.names import BUILT_IN_TYPE_CONTAINERS

# Same structure as `type-examples`. The pages have a text layer, so they need no OCR.
SPECIMENS_DIRECTORY = Path(__file__).parent / "specimens"


def load_built_in_types() -> dict[str, TypeDefinition]:
    types = {
        name: TypeDefinition(name, container)
        for name, container in BUILT_IN_TYPE_CONTAINERS.items()
    }
    for path in SPECIMENS_DIRECTORY.glob("*/type.toml"):
        types[path.parent.name] = parse_definition(path.read_bytes(), types[path.parent.name])
    return types


def load_specimen_examples(type_name: str) -> list[Example]:
    """Load the specimens of `type_name`. Only the built-in card types have any."""
    from pipeline.engines.reading.api import read_pages

    if type_name not in BUILT_IN_TYPE_CONTAINERS:
        return []
    return [
        Example(
            type_name,
            f"{type_name}/{path.name}",
            read_pages(path, [1])[0],
            parse_values(path.with_suffix(".json").read_bytes()),
        )
        for path in sorted(SPECIMENS_DIRECTORY.glob(f"{type_name}/*.pdf"))
    ]
