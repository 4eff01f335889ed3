"""`mailroom types`: list the document types and any problems with their examples."""

from argparse import Namespace

from pipeline.cli.batch_run import load_examples
from pipeline.cli.progress import open_progress_bar
from pipeline.cli.terminal import print_json, print_table, print_warning
from pipeline.cli.unknown_settings import warn_about_unknown_settings
from pipeline.domain.document_types import Catalog, TypeDefinition
from pipeline.domain.fields import Json
from pipeline.hosts.host import open_host
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.use_cases.type_examples import list_example_problems


def main(options: Namespace) -> int:
    warn_about_unknown_settings()
    with open_host(options, create=True) as host:
        with open_progress_bar() as report_progress:
            host.start_workers()
            examples_loaded = load_examples(host, options, report_progress)
        catalog = get_catalog_snapshot(host.services).catalog
        problems = list_example_problems(host.services)
    descriptions = [_describe_type(definition, catalog) for definition in catalog.types.values()]
    if options.json:
        for description in descriptions:
            print_json(description)
        for name, problem in problems:
            print_json({"example": name, "warning": problem})
    else:
        print_table(
            "Types",
            ("Type", "Container", "Reverse", "Examples", "Required"),
            (
                [*list(description.values())[:-1], ", ".join(description["required"])]
                for description in descriptions
            ),
        )
        print_table("Warnings", ("Example", "What is wrong"), problems)
    if not examples_loaded:
        print_warning("mailroom: Some examples could not be read yet. `mailroom status` says why.")
    return 0 if examples_loaded else 1


def _describe_type(definition: TypeDefinition, catalog: Catalog) -> Json:
    return {
        "type": definition.name,
        "container": definition.container,
        "reverse": definition.reverse,
        "examples": sum(example.type == definition.name for example in catalog.examples),
        "required": list(definition.required),
    }
